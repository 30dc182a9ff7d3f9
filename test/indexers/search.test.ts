import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { checkQuery } from '../../indexers/query.ts';
import { SqliteReader } from '../../indexers/sqlite/reader.ts';
import { SqliteWriter } from '../../indexers/sqlite/writer.ts';
import { range, scratchFolder, seeded } from '../support/basics.ts';

const definition = {
  topic: 't',
  kind: 'table',
  fields: [
    { path: 'words', type: 'text' },
    { path: 'tag', type: 'keyword' },
  ],
};

function newIndex() {
  const path = join(scratchFolder(), 'index.sqlite');
  const writer = new SqliteWriter(path, definition);
  const write = (documents) => [writer.write(documents), writer.commit({ ready: true })];
  write([]);
  const reader = SqliteReader.open(path);
  onTestFinished(() => [reader.close(), writer.close()]);
  const search = (text, options) => reader.search(checkQuery('i', definition, text, { limit: 1000, ...options }));
  return { write, search };
}

const TEXTS = [
  'C++ developer',
  'C developer',
  'C# developer',
  "O'Brien at AT&T",
  'José Müller',
  'Paweł Økland, Straße 1',
  '北京大学软件工程师',
  'ソフトウェアエンジニア',
  "I don't AND won't",
  'nul\0inside',
];

test.each([
  ['C++', [0]],
  ['c', [1]],
  ['c#', [2]],
  ['O’Brien', [3]],
  ['at&t', [3]],
  ['JOSE muller', [4]],
  ['pawel okland strasse', [5]],
  ['北京', [6]],
  ['京', [6]],
  ['エンジニア', [7]],
  ["don't", [8]],
  ['AND', [8]],
  ['inside\0', [9]],
  ['"', []],
  ['*', []],
  ['developer OR', []],
  ['words: NEAR(', []],
  ['developer"', [0, 1, 2]],
])('S9: %j is words, and never syntax', (text, numbers) => {
  const { write, search } = newIndex();
  write(TEXTS.map((words, id) => ({ id: `${id}`, values: [words, null] })));
  expect(search(text).hits.map(({ doc }) => doc.words)).toEqual(numbers.map((number) => TEXTS[number]));
});

test('after any run of writes and deletes, it finds what a plain map has', () => {
  const random = seeded(3);
  const { write, search } = newIndex();
  const model = new Map();
  for (const _ of range(150)) {
    const documents = range(random(30)).map(() => ({
      id: `${random(25)}`,
      values: random(3) === 0 ? null : [`w${random(4)} w${random(4)}`, `t${random(2)}`],
    }));
    write(documents);
    for (const { id, values } of documents) values ? model.set(id, values) : model.delete(id);
    const [word, tag] = [`w${random(4)}`, random(2) ? `t${random(2)}` : undefined];
    const expected = [...model]
      .filter(([, values]) => values[0].includes(word) && (!tag || values[1] === tag))
      .map(([id]) => id);
    const { total, hits } = search(word, { filter: tag && { tag } });
    expect([total, hits.map(({ id }) => id).sort()]).toEqual([expected.length, expected.sort()]);
    expect(search('').total).toBe(model.size);
  }
});

test.each([
  [{ filter: { tga: 'x' } }, 'no field "tga" to filter on'],
  [{ limit: 10_001 }, 'limit is not a whole number from 0 to 10000'],
  [{ offset: Number.NaN }, 'offset is not a whole number'],
])('refuses %j', (options, message) => {
  expect(() => newIndex().search('a', options)).toThrow(message);
});

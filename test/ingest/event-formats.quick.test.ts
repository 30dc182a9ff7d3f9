import { Readable } from 'node:stream';
import { expect, test } from 'vitest';
import { BadEntry } from '../../ingest/entries.ts';
import { readEvents } from '../../ingest/read-events.ts';
import { MISMATCHES_MAX, mismatchFinder } from '../../schema/from-json.ts';
import { parseType } from '../../schema/types.ts';
import { range } from '../support/basics.ts';

const TYPE = parseType({
  type: 'record',
  name: 'Event',
  fields: [
    { name: 'n', type: 'int' },
    { name: 'note', type: 'string' },
    { name: 'isNew', type: ['null', 'boolean'] },
    { name: 'tags', type: { type: 'array', items: 'string' }, default: [] },
  ],
});

async function inChunks(bytes, size, format) {
  const chunks = range(Math.ceil(bytes.length / size)).map((at) => bytes.subarray(at * size, (at + 1) * size));
  const found = [];
  for await (const entries of readEvents(Readable.from(chunks), format, { schema: { type: TYPE } }))
    for (const { line, event } of entries) found.push([line, event instanceof BadEntry ? event.problem : { ...event }]);
  return found;
}

/** Where the input is cut into chunks must make no difference. */
async function read(format, input) {
  const bytes = Buffer.from(input);
  const whole = await inChunks(bytes, bytes.length || 1, format);
  for (const size of bytes.length < 1000 ? [1, 2, 7] : [65_536])
    expect(await inChunks(bytes, size, format)).toEqual(whole);
  return whole;
}

const EVENTS = [
  { n: 1, note: 'é "}{" ],\\' },
  { n: 2, note: '', tags: ['a'] },
];
const [FIRST, SECOND] = EVENTS.map((event) => JSON.stringify(event));

test.each([
  ['lines', `\ufeff\r\n${FIRST}\r\n \r\n${SECOND}`, [2, 4]],
  ['lines with commas', `${FIRST},\n${SECOND},\n`, [1, 2]],
  ['an array', `\ufeff [${FIRST},${SECOND}]`, [1, 1]],
  ['an indented array', JSON.stringify(EVENTS, null, 2), [2, 6]],
  ['indented objects', EVENTS.map((event) => JSON.stringify(event, null, 2)).join('\n'), [1, 5]],
])('JSON as %s', async (_, text, lines) => {
  expect(await read('json', text)).toEqual(EVENTS.map((event, index) => [lines[index], event]));
});

test.each([',', ';', '\t'])('CSV with %j, as a spreadsheet saves it', async (separator) => {
  const rows = [
    ['"N"', ' note', 'ISNEW', 'tags', ''],
    ['1', '"é ""a"",\r\nb"', 'TRUE', '', ''],
    [],
    ['', '', '', '', ''],
    [' 2', '', 'no', '"[""a""]"'],
  ];
  expect(await read('csv', `\ufeff${rows.map((row) => row.join(separator)).join('\r\n')}`)).toEqual([
    [2, { n: '1', note: 'é "a",\r\nb', isNew: true }],
    [6, { n: '2', note: '', isNew: false, tags: ['a'] }],
  ]);
});

test('CSV with a space after each comma, and a point in a whole number', async () => {
  expect(await read('csv', 'n, note\n1.0, "a, b"\n2, c')).toEqual([
    [2, { n: '1', note: 'a, b' }],
    [3, { n: '2', note: 'c' }],
  ]);
});

test.each([
  ['json', `[${FIRST},\n`, 2, 'the JSON ends too soon'],
  ['json', `[${FIRST},\n7]`, 2, 'a JSON object was expected'],
  ['json', 'n,note\n1,a', 1, 'a JSON object was expected'],
  ['json', `[\n{"note":"${'x'.repeat(2 ** 21)}"}]`, 2, 'the event is longer than'],
  ['json', Buffer.from(`\ufeff${FIRST}\n`, 'utf16le'), 1, 'not UTF-8'],
  ['csv', Buffer.from('n,note\n1,é', 'latin1'), 2, 'not UTF-8'],
  ['csv', '\nn,ntoe\n1,a', 2, 'column 2 of the header names no field'],
  ['csv', 'n,N\n1,2', 1, 'column 2 of the header names n again'],
  ['csv', 'n,note\n1,a\n2,b,c', 3, "3 cells do not match the header's 2"],
  ['csv', 'n,note\n1', 2, "1 cells do not match the header's 2"],
  ['csv', 'n,note\n1,"a\n2,b', 2, 'never closed'],
  ['csv', `n,note\n1,"${'x'.repeat(2 ** 21)}`, 2, 'the row is longer than'],
])('what cannot be read is named, with its line (%#)', async (format, input, line, problem) => {
  expect((await read(format, input)).at(-1)).toEqual([line, expect.stringContaining(problem)]);
});

test.each(['json', 'csv'])('empty %s holds no event', async (format) => {
  expect(await read(format, '\ufeff\n')).toEqual([]);
});

test('each misfit of an event is found, at any depth and up to a limit', () => {
  const outer = { type: 'record', name: 'Outer', fields: [{ name: 'inner', type: { type: 'array', items: TYPE } }] };
  const pathsIn = (json) => mismatchFinder(outer)(json).map(({ path }) => path.join('.'));
  const inner = [{ n: 'x', note: '', tags: [1, 'a', 2] }, EVENTS[0], { N: 1.5, isNew: 0 }];
  expect(pathsIn({ inner })).toEqual([
    'inner.0.n',
    'inner.0.tags.0',
    'inner.0.tags.2',
    'inner.2.n',
    'inner.2.isNew',
    'inner.2',
  ]);
  expect(pathsIn({ inner: [{ n: 1, note: '', tags: range(100_000) }, {}] })).toHaveLength(MISMATCHES_MAX + 1);
  expect(pathsIn({ inner: EVENTS })).toEqual([]);
});

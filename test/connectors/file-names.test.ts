import { renameSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { fileNameFor } from '../../base/file-name.ts';
import { BIG, ONLY_CAPTURE, tableRows } from '../support/capture.ts';
import { connector, newProject } from '../support/project.ts';

const SIDE_FILES = ['', '-journal', '-wal', '-shm', '.draft'];

test("no name's file is another's file or side file, whatever the disk makes of letter case", () => {
  const names = ['ledger', 'Ledger', 'l'.repeat(264), 'l'.repeat(265)].flatMap((name) =>
    [...SIDE_FILES, '-Journal', '-journal-journal', '.'].map((ending) => name + ending),
  );
  const files = names.flatMap((name) => SIDE_FILES.map((ending) => (fileNameFor(name) + ending).toLowerCase()));
  expect(new Set(files).size).toBe(names.length * SIDE_FILES.length);
  expect(Math.max(...files.map(({ length }) => length))).toBeLessThan(256);
  expect(fileNameFor('shop.order_lines-2')).toBe('shop.order_lines-2');
});

test('the tables ledger and ledger-journal each keep their mirror, and one under its old name is restored', async () => {
  const tables = { ledger: { from: 'one' }, 'ledger-journal': { from: 'two' } };
  const forEach = (sql) => ['one', 'two'].map(sql).join(';');
  const project = await newProject(
    'embedded',
    { ...ONLY_CAPTURE, connectors: connector(tables) },
    {
      tables: forEach(
        (name) =>
          `CREATE TABLE ${name} (id int PRIMARY KEY, v text, big text); INSERT INTO ${name} VALUES (1, '', ${BIG})`,
      ),
    },
  );
  await project.catchUp();
  // Postgres does not send `big` with an update, so each table needs its mirror.
  const readBackAfterUpdate = async (value) => {
    project.lines.length = 0;
    await project.sql(forEach((name) => `UPDATE ${name} SET v = '${value}'`));
    await project.catchUp();
    for (const [name, { from }] of Object.entries(tables))
      expect(await project.rows(name)).toEqual(await tableRows(project, from));
    return project.lines.flatMap((line) => /reading \S+\.(\S+) back/.exec(line)?.[1] ?? []);
  };
  expect(await readBackAfterUpdate('a')).toEqual(['ledger', 'ledger-journal']);
  expect(await readBackAfterUpdate('b')).toEqual([]);

  const folder = join(project.folder, '.evert', 'state', project.topic('connector.db'), 'mirrors');
  const topic = project.topic('ledger-journal');
  renameSync(join(folder, fileNameFor(topic)), join(folder, topic));
  expect(await readBackAfterUpdate('c')).toEqual(['ledger-journal']);
});

test('lookups whose names differ only in letter case, and so could share a folder, are refused', async () => {
  const lookup = { table: 'users', on: 'userId', fields: ['name'] };
  const joins = { enriched: { stream: 'events', lookup: { user: lookup, User: lookup } } };
  await expect((await newProject('embedded', { joins })).catchUp()).rejects.toThrow('already has a field "User"');
});

import { describe, expect, test } from 'vitest';
import {
  BIG,
  expectTopicToEqualTable,
  newCapture,
  RELEASES,
  refusal,
  startRunning,
  tableRows,
} from '../support/capture.ts';
import { connector } from '../support/project.ts';
import { FREQUENT_CATALOG_CHECKS, tune } from '../support/tuning.ts';
import { keepRunning, problemNamed, problemsOf } from './failing.ts';

const TABLE = `CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE users (id int PRIMARY KEY, v int, mood mood, big text);
  INSERT INTO users VALUES (1, 1, 'sad', ${BIG}), (2, 2, 'sad', '')`;
const PARTITIONED = `CREATE TABLE users (id int PRIMARY KEY, v int) PARTITION BY LIST (id); CREATE TABLE old (LIKE users);
  CREATE TABLE one PARTITION OF users FOR VALUES IN (1); CREATE TABLE two PARTITION OF users FOR VALUES IN (2);
  INSERT INTO users VALUES (1), (2); INSERT INTO old VALUES (3)`;
const publication = (action) =>
  `DO $$ BEGIN EXECUTE format('ALTER PUBLICATION %I ${action}', (SELECT pubname FROM pg_publication)); END $$`;

const COPIED_AGAIN = [
  ['a volatile default', TABLE, 'ALTER TABLE users ADD c float8 DEFAULT random()'],
  ['a dropped column', TABLE, 'ALTER TABLE users DROP v'],
  ['a renamed column', TABLE, 'ALTER TABLE users RENAME v TO w'],
  ['a column that is dropped and added', TABLE, 'ALTER TABLE users DROP v, ADD v int'],
  ['a renamed label', TABLE, `ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'`],
  ['a wider key', TABLE, 'ALTER TABLE users ALTER id TYPE bigint USING id + 1'],
  ['leaving the publication', TABLE, `${publication('DROP TABLE users')}; DELETE FROM users WHERE id = 2`],
  [
    'leaving it for a moment',
    TABLE,
    `${publication('DROP TABLE users')}; DELETE FROM users WHERE id = 2; ${publication('ADD TABLE users')}`,
  ],
  [
    'a swapped table',
    TABLE,
    'CREATE TABLE next (LIKE users INCLUDING ALL); INSERT INTO next VALUES (2), (3); DROP TABLE users; ALTER TABLE next RENAME TO users',
  ],
  ['a detached partition', PARTITIONED, 'ALTER TABLE users DETACH PARTITION one'],
  ['a truncated partition', PARTITIONED, 'TRUNCATE one'],
  ['an attached partition', PARTITIONED, 'ALTER TABLE users ATTACH PARTITION old FOR VALUES IN (3)'],
];

describe.each(RELEASES)('on the %s Postgres', (release) => {
  test.each(COPIED_AGAIN)('the topic equals the table after %s', async (_, tables, change) => {
    const project = await newCapture(tables, { release });
    await project.catchUp();
    await project.sql(change);
    await expectTopicToEqualTable(project);
    await project.sql('DELETE FROM users WHERE id = 2');
    await expectTopicToEqualTable(project);
  });
});

test('the gap in the changes of a table that has left the publication is a problem until it is discarded', async () => {
  const project = await newCapture(TABLE, { users: { changes: 'edits' } });
  await project.catchUp();
  await project.sql(`${publication('DROP TABLE users')}; DELETE FROM users WHERE id = 2`);
  await expectTopicToEqualTable(project);
  await keepRunning(project);
  const { message, fix } = await problemNamed(project, 'db', 'DEAD_LETTERS');
  expect(message).toMatch(/1 waiting dead letter: .*out of the publication/);
  expect(fix).toMatch(/^Nothing can bring back .* Then run `evert dead-letters discard db`\.$/);
  await project.json('dead-letters', 'discard', 'db');
  await expect.poll(() => problemsOf(project)).toEqual([]);
});

test('a running connector notices one such change after another', async () => {
  tune(FREQUENT_CATALOG_CHECKS);
  const project = await newCapture(TABLE, { kind: 'kafka' });
  await startRunning(project);
  for (const [, , change] of [0, 3, 4, 6, 8].map((index) => COPIED_AGAIN[index])) {
    await project.sql(change);
    await expect.poll(() => project.rows('users')).toEqual(await tableRows(project));
  }
});

test('changes that alter no row lead to no snapshot', async () => {
  const project = await newCapture(TABLE);
  await project.catchUp();
  const changes = [
    'VACUUM FULL users',
    'CREATE INDEX ON users (v)',
    'ALTER TABLE users ADD added text',
    `ALTER TYPE mood ADD VALUE 'glad'`,
    'ALTER TABLE users ALTER v SET NOT NULL, ALTER v SET DEFAULT 3',
    'GRANT SELECT (v) ON users TO public',
    'ANALYZE users',
  ];
  for (const change of changes) await project.sql(change).then(() => project.catchUp());
  await project.sql(`UPDATE users SET added = 'x', mood = 'glad'`);
  await expectTopicToEqualTable(project);
  expect(await project.read('users')).toHaveLength(4);
});

test('a row that is too large is named, and the setting in the message lets it through', async () => {
  const project = await newCapture(undefined, { kind: 'kafka' });
  await project.catchUp();
  await project.sql(`INSERT INTO users VALUES (1, 'small'), (7, repeat('x', 9000000))`);
  const error = await project.catchUp().catch((thrown) => thrown);
  expect(error).toMatchObject(refusal('ROW_TOO_LARGE', 'row "7" of users'));
  const [, setting, value] = /topicSettings: \{ (\S+): (\d+) \}/.exec(error.fix);
  project.configure({
    connectors: connector({ users: { partitions: 4, topicSettings: { [setting]: Number(value) } } }),
  });
  await project.catchUp();
  expect(Object.values(await project.rows('users')).map(({ name }) => name.length)).toEqual([5, 9_000_000]);
});

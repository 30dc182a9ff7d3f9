import pg from 'pg';
import { describe, expect, inject, test } from 'vitest';
import { pause } from '../../base/time.ts';
import { range, seeded } from '../support/basics.ts';
import { LOG_KINDS } from '../support/logs.ts';
import { connector, newProject } from '../support/project.ts';
import { kafkaProxy } from '../support/proxy.ts';

const ONLY_CAPTURE = { streams: {}, joins: {} };
const BIG = `(SELECT string_agg(md5(random()::text), '') FROM generate_series(1, 400))`;

async function expectTopicToEqualTable(project, name = 'users') {
  await project.catchUp();
  const rows = await project.sql(`SELECT * FROM ${name}`);
  expect(await project.rows(name)).toEqual(Object.fromEntries(rows.map((row) => [row.id, row])));
}

/** Inserts, updates and deletes from several connections, until it is stopped. */
function keepWriting(project, ids) {
  let [isStopped, commits] = [false, 0];
  const writers = range(3).map(async (number) => {
    const random = seeded(number + 1);
    const client = new pg.Client(project.database.url);
    await client.connect();
    for (; !isStopped; commits++) {
      const upsert = 'INSERT INTO users VALUES ($1, random()) ON CONFLICT (id) DO UPDATE SET name = random()';
      await client.query(random(3) ? upsert : 'DELETE FROM users WHERE id = $1', [random(ids)]);
      await pause(1);
    }
    await client.end();
  });
  return async () => {
    isStopped = true;
    await Promise.all(writers);
    return commits;
  };
}

describe.each(LOG_KINDS)('capture into the %s log', (kind) => {
  test('P6: with writes throughout the first snapshot, the topic equals the table', async () => {
    const project = await newProject(kind, ONLY_CAPTURE);
    await project.sql(`INSERT INTO users SELECT id, md5(id::text) FROM generate_series(1, 100000) id`);
    const stop = keepWriting(project, 110_000);
    await project.catchUp();
    expect(await stop()).toBeGreaterThan(50);
    await expectTopicToEqualTable(project);
    const operations = new Set((await project.read('users')).map(({ headers }) => headers['evert.op']));
    expect([...operations].sort()).toEqual(['delete', 'insert', 'snapshot', 'update']);
  });

  test('a snapshot that is killed starts again, and removes the rows that went meanwhile', async () => {
    const project = await newProject(kind, ONLY_CAPTURE);
    await project.sql(`INSERT INTO users SELECT id, repeat(md5(id::text), 10) FROM generate_series(1, 200000) id`);
    const log = await project.log();
    const running = project.spawn(['run']);
    const written = async () => (await log.ranges(project.topic('users')))?.[0].end ?? 0;
    await expect.poll(written, { interval: 5 }).toBeGreaterThan(6000);
    expect((await running.kill()).stderr).not.toContain('copied');
    await project.sql('DELETE FROM users WHERE id % 10 > 0');
    await expectTopicToEqualTable(project);
  });

  test('a large transaction that is killed halfway has each of its changes once', async () => {
    const project = await newProject(kind, ONLY_CAPTURE);
    await project.catchUp();
    await project.sql(`INSERT INTO users VALUES (0, 'before')`);
    await project.sql(`INSERT INTO users SELECT id, repeat('x', 200) FROM generate_series(1, 200000) id`);
    const log = await project.log();
    const running = project.spawn(['run']);
    const written = async () => (await log.ranges(project.topic('users')))[0].end;
    await expect.poll(written, { interval: 5 }).toBeGreaterThan(10_000);
    await running.kill();
    expect(await written()).toBeLessThan(49_000);
    await project.catchUp();
    const keys = (await project.read('users')).map(({ key }) => Number(key));
    expect(keys.sort((a, b) => a - b)).toEqual(range(200_001));
  });
});

test('P7: nothing is lost or doubled when Kafka is unreachable for 15 s and the connector is then killed', async () => {
  const project = await newProject('kafka', ONLY_CAPTURE);
  const proxy = await kafkaProxy(inject('brokers')[0]);
  project.configure({ log: { kafka: { brokers: [proxy.address] } } });
  await project.catchUp();
  const running = project.spawn(['run']);
  await project.sql(`INSERT INTO users VALUES (0, 'before')`);
  await expect.poll(() => project.rows('users')).toHaveProperty('0');
  proxy.cut();
  for (const id of range(30)) await project.sql('INSERT INTO users VALUES ($1)', [id + 1]).then(() => pause(500));
  await running.kill();
  proxy.isCut = false;
  expect(await project.read('users')).toHaveLength(1);
  await expectTopicToEqualTable(project);
  expect(await project.read('users')).toHaveLength(31);
});

test.each(['DEFAULT', 'FULL'])(
  'rows stay whole through updates, key changes and TRUNCATE, with identity %s',
  async (identity) => {
    const tables = `CREATE TABLE users (id bigint PRIMARY KEY, v int, big text); ALTER TABLE users REPLICA IDENTITY ${identity};
    INSERT INTO users VALUES (1, 1, ${BIG})`;
    const project = await newProject('embedded', ONLY_CAPTURE, { tables });
    await project.catchUp();
    const steps = [
      'UPDATE users SET v = 2',
      'UPDATE users SET id = 2',
      `INSERT INTO users VALUES (3, 3, ${BIG}); UPDATE users SET v = v + 1; UPDATE users SET id = id + 10`,
      'ALTER TABLE users ADD COLUMN added text; UPDATE users SET v = 9',
      'INSERT INTO users VALUES (4); TRUNCATE users; INSERT INTO users VALUES (5)',
    ];
    for (const step of steps) await project.sql(step).then(() => expectTopicToEqualTable(project));
  },
);

test("values are exact and the same from snapshot and stream, whatever the database's settings", async () => {
  const columns = {
    small: ['smallint', "'-32768'", -32768],
    long: ['bigint', "'9223372036854775807'", '9223372036854775807'],
    negative: ['bigint', "'-4503599627370497'", '-4503599627370497'],
    exact: ['numeric', "'12345678901234567890.1234567890'", '12345678901234567890.1234567890'],
    single: ['real', "'0.1'", 0.1],
    wide: ['float8', "'0.30000000000000004'", 0.30000000000000004],
    endless: ['float8', "'-Infinity'", '-Infinity'],
    yes: ['boolean', 'true', true],
    words: [
      'text',
      String.raw`E'\uFEFFtab\t line\n return\r slash\\N é 😀'`,
      '\ufefftab\t line\n return\r slash\\N é 😀',
    ],
    looksnull: ['text', String.raw`'\N'`, '\\N'],
    blank: ['text', "''", ''],
    absent: ['text', 'NULL', null],
    bytes: ['bytea', String.raw`'\x00ff5c'`, 'AP9c'],
    day: ['date', "'2024-02-29'", '2024-02-29'],
    ides: ['date', "'0044-03-15 BC'", '-000043-03-15'],
    instant: ['timestamptz', "'2024-06-01 12:00:00.12+02'", '2024-06-01T10:00:00.120000Z'],
    whole: ['timestamptz', "'1969-12-31 23:59:59+00'", '1969-12-31T23:59:59.000000Z'],
    ancient: ['timestamptz', "'2000-01-01 00:00:00.5+00 BC'", '-001999-01-01T00:00:00.500000Z'],
    never: ['timestamptz', "'infinity'", 'Infinity'],
    wall: ['timestamp', "'2024-06-01 12:00:00.123456'", '2024-06-01T12:00:00.123456'],
    span: ['interval', "'1 day 2 hours'", 'P1DT2H'],
    json: ['jsonb', `'{"a": 9007199254740993}'`, '{"a": 9007199254740993}'],
    list: ['int[]', "'{1,NULL}'", [1, null]],
  };
  const entries = Object.entries(columns);
  const insert = (id) => `INSERT INTO users VALUES (${id}, ${entries.map(([, [, literal]]) => literal)})`;
  const tables = `CREATE TABLE users (id int PRIMARY KEY, ${entries.map(([name, [type]]) => `"${name}" ${type}`)}); ${insert(1)}`;
  const project = await newProject('embedded', ONLY_CAPTURE, { tables });
  for (const setting of [
    "DateStyle = 'SQL, DMY'",
    "TimeZone = 'Asia/Kathmandu'",
    'extra_float_digits = 0',
    "bytea_output = 'escape'",
  ]) {
    await project.sql(`ALTER DATABASE ${project.database.client.database} SET ${setting}`);
  }
  await project.catchUp();
  await project.sql(insert(2));
  await project.catchUp();
  const expected = Object.fromEntries(entries.map(([name, [, , value]]) => [name, value]));
  expect(await project.rows('users')).toEqual({ 1: { id: 1, ...expected }, 2: { id: 2, ...expected } });
});

test('odd names, a composite key and a generated column work in snapshot and stream alike', async () => {
  const tables = `CREATE TABLE "My.Table" ("b ""b""" text, "Né" int, twice int GENERATED ALWAYS AS ("Né" * 2) STORED, PRIMARY KEY ("Né", "b ""b"""));
    INSERT INTO "My.Table" VALUES ('x"y', 1)`;
  const project = await newProject(
    'embedded',
    { ...ONLY_CAPTURE, connectors: connector({ odd: { from: 'public."My.Table"' } }) },
    { tables },
  );
  await project.catchUp();
  await project.sql(`INSERT INTO "My.Table" VALUES ('', 2)`);
  await project.catchUp();
  expect(await project.rows('odd')).toEqual({
    '["1","x\\"y"]': { b__b_: 'x"y', Ne: 1 },
    '["2",""]': { b__b_: '', Ne: 2 },
  });
});

test('a table that is added or re-created is copied, and the others lose no change', async () => {
  const project = await newProject('embedded', ONLY_CAPTURE);
  const create = 'CREATE TABLE more (id int PRIMARY KEY)';
  await project.sql(`${create}; INSERT INTO more VALUES (1), (2)`);
  await project.catchUp();
  await project.sql(`INSERT INTO users VALUES (1, 'A'); UPDATE users SET name = 'B'`);
  project.configure({ connectors: connector({ users: { partitions: 4 }, more: {} }) });
  await expectTopicToEqualTable(project, 'more');
  expect((await project.read('users')).map(({ value }) => value.name)).toEqual(['A', 'B']);
  await project.sql(`INSERT INTO more VALUES (9); DROP TABLE more; ${create}; INSERT INTO more VALUES (2), (3)`);
  await expectTopicToEqualTable(project, 'more');
});

test.each([
  ['CREATE TABLE users (id int, name text)', 'has no primary key'],
  ['CREATE TABLE users (id int PRIMARY KEY DEFERRABLE, name text)', 'has a deferrable primary key'],
  ['CREATE UNLOGGED TABLE users (id int PRIMARY KEY, name text)', 'is not logged'],
  ['CREATE TABLE users (id float8 PRIMARY KEY, name text)', 'of type double precision in its key'],
  [
    'CREATE TABLE users (name text, id int GENERATED ALWAYS AS (length(name)) STORED PRIMARY KEY)',
    'generated column "id"',
  ],
  [
    'CREATE TABLE users (id int PRIMARY KEY, name text); ALTER TABLE users REPLICA IDENTITY NOTHING',
    'replica identity',
  ],
])('refuses before it publishes: %s', async (tables, problem) => {
  const project = await newProject('embedded', ONLY_CAPTURE, { tables });
  await expect(project.catchUp()).rejects.toMatchObject({
    code: 'TABLE_UNSUPPORTED',
    message: expect.stringContaining(problem),
  });
  expect(await project.sql('SELECT 1 FROM pg_publication')).toEqual([]);
});

test('a slot that was dropped or re-created is named, and the fix in the message works', async () => {
  const project = await newProject('embedded', ONLY_CAPTURE);
  await project.sql('INSERT INTO users VALUES (1), (2)');
  await project.catchUp();
  const { name } = (await project.status('db')).slot;
  await project.sql('DELETE FROM users WHERE id = 1; INSERT INTO users VALUES (3)');
  await project.sql('SELECT pg_drop_replication_slot($1)', [name]);
  await expect(project.catchUp()).rejects.toMatchObject({
    code: 'SLOT_LOST',
    message: expect.stringContaining('is gone'),
  });
  await project.sql(`SELECT pg_create_logical_replication_slot($1, 'pgoutput')`, [name]);
  await expect(project.catchUp()).rejects.toMatchObject({
    code: 'SLOT_LOST',
    message: expect.stringContaining('re-created'),
  });
  await project.json('connector', 'recover');
  await expectTopicToEqualTable(project);
});

test('the slot moves on while only other tables are written, and the stream survives a lost connection', async () => {
  const project = await newProject('embedded', ONLY_CAPTURE);
  await project.catchUp();
  project.spawn(['run']);
  await project.sql('CREATE TABLE other AS SELECT generate_series(1, 100000)');
  const [{ lsn }] = await project.sql('SELECT pg_current_wal_insert_lsn() AS lsn');
  const passed = 'SELECT 1 FROM pg_replication_slots WHERE database = current_database() AND confirmed_flush_lsn > $1';
  await expect.poll(() => project.sql(passed, [lsn])).toHaveLength(1);
  await project.sql(
    `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'evert'`,
  );
  await project.sql('INSERT INTO users VALUES (1)');
  await expect.poll(() => project.rows('users')).toHaveProperty('1');
});

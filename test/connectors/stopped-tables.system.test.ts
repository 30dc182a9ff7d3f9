// A table that cannot be captured stops alone, is named with a fix, and returns by a snapshot.
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { FOREVER_MS } from '../../base/time.ts';
import { editAsAdvised, follow } from '../support/advice.ts';
import { unique } from '../support/basics.ts';
import { expectTopicToEqualTable, latestCut, ONLY_CAPTURE, refusal, tableRows } from '../support/capture.ts';
import { connector, EVENTS, joined, newProject } from '../support/project.ts';
import { FREQUENT_CATALOG_CHECKS, tune } from '../support/tuning.ts';
import { expectToFlow, failureOf, keepRunning, keptChanges, problemNamed, problemsOf } from './failing.ts';

const TABLES = `CREATE TABLE users (id bigint PRIMARY KEY, name text, score int, secret text);
  CREATE TABLE others (id int PRIMARY KEY); INSERT INTO users VALUES (1, 'Ada', 1, 'hush'), (2, 'Bo', 2, 'hush')`;
const PEOPLE = { people: { from: 'users', fields: { name: 'text', score: 'number' } } };
const tables = (users = {}) => connector({ users: { partitions: 2, ...users }, others: { partitions: 1 } });

beforeEach(() => tune(FREQUENT_CATALOG_CHECKS));

async function newTwoTables(users, parts = ONLY_CAPTURE, kind = 'embedded') {
  const project = await newProject(kind, { ...parts, connectors: tables(users) }, { tables: TABLES });
  await project.catchUp();
  return project;
}

const addOther = (project) => project.sql('INSERT INTO others SELECT count(*) FROM others');
const names = async (project, q) => (await project.search('people', q)).hits.map(({ doc }) => doc.name);

const FAILURES = [
  [
    'NO_SUCH_TABLE',
    'is now public.members',
    'ALTER TABLE users RENAME TO members; DELETE FROM members WHERE id = 2',
    'ALTER TABLE members RENAME TO users',
  ],
  [
    'TABLE_INCOMPATIBLE',
    'score',
    'ALTER TABLE users ALTER score TYPE numeric; UPDATE users SET score = 7',
    'ALTER TABLE users ALTER score TYPE int',
  ],
  [
    'TABLE_UNSUPPORTED',
    'no primary key',
    `ALTER TABLE users DROP CONSTRAINT users_pkey; INSERT INTO users VALUES (3, 'Cy')`,
    'ALTER TABLE users ADD PRIMARY KEY (id)',
  ],
  [
    'TABLE_UNSUPPORTED',
    'replica identity',
    `ALTER TABLE users REPLICA IDENTITY NOTHING; INSERT INTO users VALUES (4, 'Di')`,
    'ALTER TABLE users REPLICA IDENTITY DEFAULT',
  ],
  [
    'NO_SUCH_TABLE',
    'has been dropped',
    'DROP TABLE users',
    `CREATE TABLE users (id bigint PRIMARY KEY, name text, score int, secret text); INSERT INTO users VALUES (9, 'Eve')`,
  ],
];

test('a running connector stops only the table that fails, and takes it up again by itself', async () => {
  const project = await newTwoTables();
  await keepRunning(project);
  for (const [code, text, breaking, mending] of FAILURES) {
    await project.sql(breaking);
    expect((await problemNamed(project, 'users', code)).message).toContain(text);
    await addOther(project);
    await expectToFlow(project, 'others');
    await project.sql(mending);
    await expectToFlow(project, 'users');
    await expect.poll(() => problemsOf(project)).toEqual([]);
  }
});

test('a connector starts without a table that has failed meanwhile, and its error ends a catch-up', async () => {
  const project = await newTwoTables();
  for (const [code, text, breaking, mending] of FAILURES) {
    await project.sql(breaking);
    await addOther(project);
    expect(await failureOf(project)).toMatchObject(refusal(code, text));
    expect(await project.rows('others')).toEqual(await tableRows(project, 'others'));
    await project.sql(mending);
    await expectTopicToEqualTable(project);
  }
});

test("a stopped table's readers start, serve and wait, and its changes are kept", async () => {
  const project = await newTwoTables({ changes: 'edits', exclude: ['secret'] }, { indexes: PEOPLE }, 'kafka');
  const log = await project.log();
  const entry = async () => (await latestCut(project, log)).tables[project.topic('users')];
  const beforeMs = await project.moment();
  await project.catchUp('db');
  await project.sql(`ALTER TABLE users RENAME TO members; UPDATE members SET name = 'Al' WHERE id = 1`);
  const [{ lsn }] = await project.sql('SELECT pg_current_wal_insert_lsn() AS lsn');
  await project.produce([
    { n: 1, at: beforeMs, userId: 1 },
    { n: 2, at: await project.moment(), userId: 1 },
  ]);
  expect(await project.cli('run', '--until-caught-up', 'db')).toMatchObject({ code: 2 });
  expect((await project.use((evert) => evert.check())).findings).toContainEqual(
    expect.objectContaining({ name: 'db', ok: false, code: 'NO_SUCH_TABLE' }),
  );

  const stop = await keepRunning(project);
  const { fix } = await problemNamed(project, 'users', 'NO_SUCH_TABLE');
  await problemNamed(project, 'people', 'STALE');
  await expect.poll(() => joined(project)).toEqual([{ n: 1, name: 'Ada' }]);
  expect(await names(project, 'ada')).toEqual(['Ada']);
  const searchAfter = (signal) => project.search('people', 'al', { after: lsn, signal });
  await expect(searchAfter(AbortSignal.timeout(1500))).rejects.toThrow();
  // These two are all that the first release reads of a stop.
  const { isLoaded, unknown, stopped } = await entry();
  expect([isLoaded, unknown.at(-1)]).toEqual([false, [stopped.timeMs, FOREVER_MS]]);
  await project.sql('DELETE FROM members WHERE id = 2');
  await expect
    .poll(async () => (await keptChanges(project)).map((bytes) => JSON.parse(bytes)))
    .toEqual([
      { op: 'update', before: null, after: { id: '1', name: 'Al', score: '1' } },
      { op: 'delete', before: { id: '2' }, after: null },
    ]);

  await stop();
  editAsAdvised(project, fix);
  await project.catchUp();
  expect(await project.rows('users')).toEqual(await tableRows(project, 'members', 'id, name, score'));
  expect(await searchAfter()).toMatchObject({ total: 1 });
  expect((await joined(project))[1]).toMatchObject({ n: 2, mark: expect.stringContaining('unknown') });
  expect(await entry()).not.toHaveProperty('stopped');
});

test('the advice for a type that the topic cannot take ends with a fresh join and index', async () => {
  const project = await newTwoTables({ changes: 'edits' }, { indexes: PEOPLE });
  const stop = await keepRunning(project);
  await project.sql('ALTER TABLE users ALTER score TYPE numeric');
  const { fix } = await problemNamed(project, 'users', 'TABLE_INCOMPATIBLE');
  await stop();
  await project.sql(`UPDATE users SET name = 'Al', score = 1.5 WHERE id = 1`);
  await follow(project, fix, { restart: () => keepRunning(project) });
  await project.sql(`UPDATE users SET name = 'Al' WHERE id = 2`);
  await project.produce([{ n: 1, at: await project.moment(), userId: 2 }]);
  await expect.poll(() => names(project, 'al')).toEqual(['Al', 'Al']);
  await expect.poll(() => joined(project)).toEqual([{ n: 1, name: 'Al' }]);
  expect((await keptChanges(project)).map((bytes) => JSON.parse(bytes).after.score)).toEqual(['1.5']);
  const kept = await problemNamed(project, 'db', 'DEAD_LETTERS');
  expect(kept.fix).toMatch(/^The changes that .* will not reach their stream.* `evert dead-letters discard db`\.$/);
});

test('a table that is swapped for another is copied, and the changes from before the swap are kept', async () => {
  const project = await newTwoTables({ changes: 'edits' });
  const swap = (id) =>
    project.sql(`CREATE TABLE next (LIKE users INCLUDING ALL); INSERT INTO next VALUES (${id}, 'New');
    ALTER TABLE users RENAME TO old_${id}; ALTER TABLE next RENAME TO users`);
  await project.sql('DELETE FROM users WHERE id = 1');
  await swap(5);
  await keepRunning(project);
  await expectToFlow(project, 'users');
  await swap(6);
  await expectToFlow(project, 'users');
  await project.sql(`DELETE FROM old_6; UPDATE users SET name = 'Newer'`);
  await expectToFlow(project, 'users');
  const kept = (await keptChanges(project)).map((bytes) => JSON.parse(bytes));
  expect(kept).toMatchObject([{ op: 'gap' }, { before: { id: '1' } }, { op: 'gap' }]);
});

test('a table that the role may no longer read stops alone, until the advised grant', async () => {
  const project = await newProject('embedded', { ...ONLY_CAPTURE, connectors: tables() }, { tables: TABLES });
  await project.catchUp();
  const role = unique('reader').replaceAll('-', '_');
  await project.sql(`CREATE ROLE ${role} LOGIN REPLICATION PASSWORD 'x'; GRANT SELECT ON others TO ${role}`);
  onTestFinished(() => project.sql(`DROP OWNED BY ${role}; DROP ROLE ${role}`));
  project.env.DATABASE_URL = Object.assign(new URL(project.database.url), { username: role, password: 'x' }).href;
  await keepRunning(project);
  await project.sql('DELETE FROM users WHERE id = 1');
  const follow = async (code) => project.sql(/^Run ([^;]+);/.exec((await problemNamed(project, 'users', code)).fix)[1]);
  await follow('TABLE_UNSUPPORTED');
  await expectToFlow(project, 'users');
  await project.sql(
    `DROP TABLE users; ${TABLES.replace('TABLE others', 'TABLE IF NOT EXISTS others')}; GRANT SELECT ON users TO ${role}`,
  );
  await follow('DATABASE_REFUSED');
  await expectToFlow(project, 'users');
});

test('a renamed column that is read stops its table before any row lacks it, until rename maps it', async () => {
  const rest = { from: 'others', fields: { id: 'number' } };
  const project = await newTwoTables({}, { indexes: { ...PEOPLE, rest } });
  const stop = await keepRunning(project);
  await project.sql(`ALTER TABLE users RENAME name TO title; UPDATE users SET title = 'Al' WHERE id = 1`);
  const { message, fix } = await problemNamed(project, 'users', 'BREAKS_READER');
  expect(message).toMatch(/people/);
  expect(fix).toContain('`rename: { title: name }`');
  const named = async () =>
    Object.fromEntries((await problemsOf(project)).map(({ name, root }) => [name, root ?? name]));
  await expect.poll(named).toEqual({ users: 'users', people: 'users', enriched: 'users' });
  expect(await names(project, 'ada')).toEqual(['Ada']);
  await stop();
  expect(await failureOf(project)).toMatchObject({ code: 'BREAKS_READER', fix });
  editAsAdvised(project, fix);
  await expectTopicToEqualTable(project, 'users', 'id, title AS name, score, secret');
  expect(await names(project, 'al')).toEqual(['Al']);
  expect((await project.read('users')).filter(({ value }) => !value.name)).toEqual([]);
});

test('rename can be deployed before the migration, which then takes no snapshot and loses no change', async () => {
  const users = { columns: ['name', 'score'], rename: { title: 'name', code: 'id' }, changes: 'edits' };
  const project = await newTwoTables(users, { indexes: PEOPLE });
  await project.sql(
    `UPDATE users SET name = 'A'; ALTER TABLE users RENAME name TO title; UPDATE users SET title = 'B'`,
  );
  await keepRunning(project);
  await project.sql(`ALTER TABLE users RENAME id TO code; UPDATE users SET title = 'C'`);
  await expectToFlow(project, 'users', 'code AS id, title AS name, score');
  expect((await project.read('users')).filter(({ headers }) => headers['evert.op'] === 'snapshot')).toHaveLength(2);
  expect(
    (await project.read('edits'))
      .map(({ value }) => value.after.name)
      .sort()
      .join(''),
  ).toBe('AABBCC');
});

const renames = (...pairs) => pairs.map((pair) => `ALTER TABLE users RENAME ${pair}`).join('; ');
const SWAP = renames('name TO t', 'secret TO name', 't TO secret');

test('a rename or a swap that was undone while the connector was down writes no row without the field', async () => {
  const project = await newTwoTables({}, { indexes: PEOPLE });
  for (const [change, undoing] of [
    [renames('name TO title'), renames('title TO name')],
    [SWAP, SWAP],
  ]) {
    await project.sql(`${change}; UPDATE users SET score = score + 1; ${undoing}`);
    await expectTopicToEqualTable(project);
  }
  expect((await project.read('users')).filter(({ value }) => !value.name || value.name === 'hush')).toEqual([]);
});

test.each([{}, { changes: 'edits' }])(
  'a table with %j stops before a field is filled from another column, and the advice brings it back',
  async (users) => {
    const project = await newTwoTables(users, { indexes: PEOPLE });
    for (const [change, columns] of [
      [SWAP, 'id, secret AS name, score, name AS secret'],
      [SWAP, 'id, name, score, secret'],
      [
        `${renames('score TO points')}; ALTER TABLE users ADD score int`,
        'id, name, points AS score, secret, score AS new_score',
      ],
    ]) {
      const stop = await keepRunning(project);
      await project.sql(`${change}; UPDATE users SET id = id + 10`);
      const { fix } = await problemNamed(project, 'users', 'BREAKS_READER');
      await stop();
      editAsAdvised(project, fix);
      await expectTopicToEqualTable(project, 'users', columns);
    }
    const written = (await project.read('users')).flatMap(({ value }) => value ?? []);
    expect(written.filter(({ name, score }) => name === 'hush' || !score)).toEqual([]);
  },
);

test('a table with changes goes on through a rename, and stops when another column takes the old name', async () => {
  const project = await newTwoTables({ changes: 'edits' });
  for (const pair of ['name TO t', 't TO name', 'name TO t']) {
    await project.sql(renames(pair));
    await expectTopicToEqualTable(project);
  }
  await project.sql(renames('secret TO name'));
  expect(await failureOf(project)).toMatchObject(refusal('BREAKS_READER', 'needed by edits'));
});

test('a column is replaced by expanding and contracting, and its field is never empty', async () => {
  const project = await newTwoTables({}, { indexes: PEOPLE });
  await project.sql('ALTER TABLE users ADD title text; UPDATE users SET title = upper(name)');
  await project.catchUp();
  project.configure({ connectors: tables({ rename: { title: 'name', name: 'old_name' } }) });
  await project.catchUp();
  await project.sql('ALTER TABLE users DROP name');
  await expectTopicToEqualTable(project, 'users', 'id, title AS name, score, secret');
  expect(await names(project, 'ada')).toEqual(['ADA']);
  expect((await project.read('users')).filter(({ value }) => !value.name)).toEqual([]);
});

test.each([
  [{ columns: ['name', 'score'] }, 'RENAME name TO title', 'id, title AS name, score'],
  [{ columns: ['name', 'score'] }, 'DROP score', 'id, name'],
  [{ exclude: ['secret'] }, 'DROP secret', 'id, name, score'],
  [{ exclude: ['secret'] }, 'RENAME secret TO hidden', 'id, name, score'],
])('a table with %j stops after %s, and the advice brings it back', async (users, change, columns) => {
  const project = await newTwoTables(users);
  await project.sql(`ALTER TABLE users ${change}; UPDATE users SET id = id + 10`);
  await addOther(project);
  const error = await failureOf(project);
  expect(error).toMatchObject(refusal('BAD_CONFIG', 'has no column'));
  expect(await project.rows('others')).toEqual(await tableRows(project, 'others'));
  editAsAdvised(project, error.fix);
  await expectTopicToEqualTable(project, 'users', columns);
  expect(JSON.stringify(await project.read('users'))).not.toContain('hush');
});

test('a name that the database never had is a mistake in the config, and nothing starts', async () => {
  const project = await newTwoTables();
  const start = () => project.use((evert) => evert.run());
  project.configure({ connectors: tables({ exclude: ['secrte'] }) });
  await expect(start()).rejects.toMatchObject(refusal('BAD_CONFIG', 'no column "secrte"'));
  project.configure({ connectors: connector({ usres: {} }) });
  await expect(start()).rejects.toMatchObject(refusal('NO_SUCH_TABLE', 'no table usres'));
});

test('a running connector flows on through every widening', async () => {
  const table = `CREATE TABLE users (id int PRIMARY KEY, a smallint NOT NULL, b varchar(2), c numeric(4,1), d real, e int[]);
    INSERT INTO users VALUES (1, 1, 'b', 1.5, 1.5, '{1}')`;
  const project = await newProject('embedded', ONLY_CAPTURE, { tables: table });
  await keepRunning(project);
  await expectToFlow(project, 'users');
  await project.sql(`ALTER TABLE users ALTER b TYPE varchar(9), ALTER c TYPE numeric(9,1), ALTER a DROP NOT NULL;
    INSERT INTO users VALUES (2, NULL, 'longer', 123456.5)`);
  await expectToFlow(project, 'users');
  await project.sql(`ALTER TABLE users ALTER id TYPE bigint, ALTER a TYPE bigint, ALTER b TYPE text, ALTER c TYPE numeric(12,3),
    ALTER d TYPE float8, ALTER e TYPE bigint[]; INSERT INTO users VALUES (5000000000, 5000000000, 'b', 1.125, 0.1)`);
  await expectToFlow(project, 'users');
  expect(project.lines.join()).not.toContain('has stopped');
});

test('an outbox that is renamed and then replaced is named, stops no table, and loses no event', async () => {
  const outbox = 'CREATE TABLE outbox (id serial PRIMARY KEY, payload jsonb)';
  const outboxes = { outbox: { payload: 'payload', stream: 'events' } };
  const parts = { joins: {}, streams: EVENTS, connectors: connector({ others: {} }, { outboxes }) };
  const project = await newProject('embedded', parts, { tables: `${TABLES}; ${outbox}` });
  const send = (n, table) => project.sql(`INSERT INTO ${table} (payload) VALUES ($1)`, [{ n, at: Date.now() }]);
  await project.catchUp();
  await send(1, 'outbox');
  await project.sql('ALTER TABLE outbox RENAME TO former');
  await addOther(project);
  expect(await failureOf(project)).toMatchObject(refusal('NO_SUCH_TABLE', 'no table outbox'));
  expect(await project.rows('others')).toEqual(await tableRows(project, 'others'));
  await send(2, 'former');
  await project.sql(outbox);
  await project.catchUp();
  await send(3, 'outbox');
  await project.catchUp();
  expect((await project.read('events')).map(({ value }) => value.n)).toEqual([1, 2, 3]);
});

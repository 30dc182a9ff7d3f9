import { expect, test } from 'vitest';
import { Span } from '../../base/bytes.ts';
import { createDriver } from '../../index.ts';
import { partitionFor } from '../../log/partitioner.ts';
import { range, seeded, unique } from '../support/basics.ts';
import { refusal } from '../support/capture.ts';
import { batchesOf } from '../support/logs.ts';
import { EVENTS, joined, newProject } from '../support/project.ts';
import { COMPANY, newJoined } from './careers.ts';

const EMPLOYED = { table: 'people', lookup: { company: COMPANY }, select: ['name', { company: 'company.name' }] };

test('a change that the join does not use writes nothing, and one that it does writes each row once', async () => {
  const project = await newJoined('embedded', { employed: EMPLOYED });
  await project.sql(
    `INSERT INTO companies VALUES (1, 'Old'), (2, 'Other'); INSERT INTO people SELECT id, 'p', 1 + id % 2 FROM generate_series(1, 100) id`,
  );
  const written = async (sql) => {
    await project.sql(sql);
    await project.catchUp();
    return (await project.read('employed')).length;
  };
  expect(await written('SELECT')).toBe(100);
  expect(
    await written(
      `UPDATE companies SET unused = 1, code = id; UPDATE people SET unused = 1; INSERT INTO companies VALUES (3, 'Empty')`,
    ),
  ).toBe(100);
  expect(await written('ALTER TABLE people ADD added int DEFAULT 4, DROP unused')).toBe(100);
  expect(await written(`UPDATE companies SET name = 'New' WHERE id = 1`)).toBe(150);

  await project.sql('ALTER TABLE companies DROP name');
  await expect(project.catchUp()).rejects.toMatchObject(refusal('FIELD_LOST', 'companies has lost the column name'));
  await project.sql('ALTER TABLE companies ADD name text');
  project.configure({ joins: { employed: { ...EMPLOYED, select: [...EMPLOYED.select, 'code'] } } });
  await expect(project.catchUp()).rejects.toMatchObject({
    code: 'JOIN_CHANGED',
    fix: expect.stringContaining('version: 2'),
  });
});

test('a parent with very many children is processed in turns with other keys, and goes on after a kill', {
  timeout: 240_000,
}, async () => {
  const children = 80_000;
  const project = await newJoined('embedded', { employed: EMPLOYED });
  await project.sql(
    `INSERT INTO companies VALUES (1, 'Old'), (2, 'Small'); INSERT INTO people SELECT id, 'p', CASE id WHEN 0 THEN 2 ELSE 1 END FROM generate_series(0, ${children}) id`,
  );
  await project.catchUp();
  const log = await project.log();
  const topic = project.topic('employed');
  const length = async () => (await log.ranges(topic)).reduce((sum, { end }) => sum + end, 0);
  const before = await length();
  const running = project.spawn(['run']);
  await project.sql(`UPDATE companies SET name = 'New' WHERE id = 1`);
  await expect.poll(length, { interval: 5 }).toBeGreaterThan(before);
  await running.kill();
  expect(await length()).toBeLessThan(before + children / 2);
  await project.sql(`UPDATE companies SET name = 'Smaller' WHERE id = 2`);
  await project.catchUp('db');
  await project.catchUp('employed');
  const records = await project.read('employed');
  expect([records.length, records.filter(({ value }) => value.company === 'New').length]).toEqual([
    before + children + 1,
    children,
  ]);
  const small = records.findLast(({ key }) => key === '0');
  const later = records.filter(({ partition, offset }) => partition === small.partition && offset > small.offset);
  expect([small.value.company, later.length > children / 20]).toEqual(['Smaller', true]);
});

test('the output of a join of tables is indexed, waited on, looked up and audited like any table', async () => {
  const joins = {
    employed: EMPLOYED,
    enriched: { stream: 'events', lookup: { user: { table: 'employed', on: 'userId', fields: '*' } } },
  };
  const project = await newJoined('kafka', joins, {
    streams: EVENTS,
    indexes: { people: { from: 'employed', fields: { company: 'text' } } },
  });
  await project.sql(
    `INSERT INTO companies VALUES (1, 'Old'); INSERT INTO people SELECT id, 'p', 1 FROM generate_series(1, 3000) id`,
  );
  const running = project.spawn(['run']);
  const url = await running.url();
  const total = async (query) =>
    (await (await fetch(`${url}/v1/indexes/people/search?${new URLSearchParams(query)}`)).json()).total;
  expect(await total({ q: 'old' })).toBe(3000);
  for (const n of range(3)) {
    await project.sql(`UPDATE companies SET name = 'name${n}'; DELETE FROM people WHERE id = ${n + 1}`);
    const [{ after }] = await project.sql('SELECT pg_current_wal_insert_lsn() AS after');
    await project.produce([{ n, userId: 3000, at: await project.moment() }]);
    expect(await total({ q: `name${n}`, after })).toBe(2999 - n);
    await expect
      .poll(async () => (await project.read('enriched')).find(({ value }) => value.n === n)?.value.user.company)
      .toBe(`name${n}`);
  }
  const forged = batchesOf(project.topic('employed'), [{ key: '9', partition: partitionFor(Span.of('9'), 4) }]);
  await (await (await project.log()).writer(unique('forger'))).commit(forged);
  await running.kill('SIGTERM');
  await project.catchUp();
  const { checks } = await project.use((evert) => evert.audit());
  expect(checks.filter(({ status }) => status !== 'equal')).toMatchObject([
    { layer: 'join', name: 'employed', differences: [{ key: '9', kind: 'missing' }] },
  ]);
});

test('a row whose SQL cannot be computed leaves the output, as a dead letter, until it is corrected', async () => {
  const project = await newJoined('embedded', { ratios: { table: 'people', select: [{ ratio: '10 / unused' }] } });
  const rowsAfter = (sql) =>
    project
      .sql(sql)
      .then(() => project.catchUp())
      .then(() => project.rows('ratios'));
  expect(await rowsAfter('INSERT INTO people (id, unused) VALUES (1, 5)')).toEqual({ 1: { ratio: 2 } });
  expect(await rowsAfter('UPDATE people SET unused = 0')).toEqual({});
  expect(await project.json('dead-letters', 'list', 'ratios')).toMatchObject({
    key: '1',
    reason: expect.stringContaining('division by zero'),
  });
  expect(await rowsAfter('UPDATE people SET unused = 1')).toEqual({ 1: { ratio: 10 } });
});

test('a lookup with by gives an event the row that had the value at its time, as the value passes from row to row', async () => {
  const joins = {
    enriched: { stream: 'events', lookup: { user: { table: 'users', on: 'page', by: 'city', fields: ['name'] } } },
  };
  const project = await newProject(
    'embedded',
    { joins },
    { tables: 'CREATE TABLE users (id bigint PRIMARY KEY, name text, city text UNIQUE)' },
  );
  await project.catchUp();
  const random = seeded(11);
  const events = [];
  const expected = [];
  for (const n of range(150)) {
    const id = random(8);
    const city = ['', 'a', 'b', 'é'][random(4)];
    const move = `UPDATE users SET city = NULL WHERE city = '${city}'; INSERT INTO users VALUES (${id}, 'n${n}', '${city}') ON CONFLICT (id) DO UPDATE SET name = excluded.name, city = excluded.city`;
    await project.sql(random(4) ? move : `DELETE FROM users WHERE id = ${id}`);
    const page = ['', 'a', 'b', 'é'][random(4)];
    events.push({ n, page, at: await project.moment() });
    expected.push((await project.sql('SELECT name FROM users WHERE city = $1', [page]))[0]?.name ?? null);
  }
  await project.produce(events);
  await project.catchUp();
  expect((await joined(project)).map(({ name }) => name)).toEqual(expected);
  const last = events[expected.findLastIndex(Boolean)];
  expect(await project.json('explain', 'enriched', '--key', last.page, '--time', String(last.at))).toMatchObject({
    row: { name: expected.findLast(Boolean) },
  });
});

test('the test driver gives the rows of a join of tables, and a mistake in its config is named', async () => {
  const project = await newJoined('embedded', { employed: EMPLOYED });
  const driver = createDriver(project.configFile);
  for (const id of [10, 9, 8]) driver.upsert('people', { id, name: 'p', company_id: 1 });
  driver.upsert('companies', { id: 1, name: 'Old' });
  driver.upsert('companies', { id: 1, name: 'New' }, { at: 5 });
  driver.delete('people', { id: 8 }, { at: 6 });
  expect(await driver.drain('employed')).toMatchObject([{ key: '9', value: { company: 'New' } }, { key: '10' }]);

  const gathering = { table: 'positions', on: 'id', by: 'person_id', many: true, fields: '*' };
  const mistakes = [
    [{ stream: 'people' }, 'write table in place of stream'],
    [{ ...EMPLOYED, key: 'name' }, 'key is for a join of a stream'],
    [{ table: 'people', lookup: { jobs: { ...gathering, by: undefined } } }, 'Name them in by'],
    [{ table: 'people', lookup: { jobs: { ...gathering, by: 'persn_id' } } }, 'Did you mean "person_id"'],
    [{ table: 'people', lookup: { jobs: { ...gathering, orderBy: 'pya desc' } } }, 'Did you mean "pay"'],
    [{ table: 'people', lookup: { jobs: gathering }, select: 'jobs.title' }, 'jobs is an array'],
  ];
  for (const [mistaken, advice] of mistakes) {
    project.configure({ joins: { mistaken } });
    const { code, message, fix } = await project.catchUp().catch((error) => error);
    expect([code, `${message} ${fix}`]).toEqual(['BAD_CONFIG', expect.stringContaining(advice)]);
  }
});

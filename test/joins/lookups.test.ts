import { describe, expect, test } from 'vitest';
import { range } from '../support/basics.ts';
import { batchesOf, LOG_KINDS, readAll } from '../support/logs.ts';
import { connector, EVENT_SCHEMA, EVENTS, joined, newProject, USER_LOOKUP } from '../support/project.ts';

const fillUsers = (project) =>
  project.sql(`INSERT INTO users SELECT id, 'user ' || id, 'c' || id % 7 FROM generate_series(0, 99) id`);
const eventsNow = (count) => range(count).map((n) => ({ n, userId: n, at: Date.now(), page: `page ${n % 11}` }));

describe.each(LOG_KINDS)('lookups on the %s log', (kind) => {
  test.each([
    ['another key and count', { key: 'page', partitions: 6 }],
    ['no key', { key: undefined, partitions: 4 }],
    ["the table's key and count", { key: 'userId', partitions: 4 }],
  ])('every key matches when the stream has %s', async (_, stream) => {
    const project = await newProject(kind, { streams: { events: { ...EVENTS.events, ...stream } } });
    await fillUsers(project);
    await project.catchUp();
    await project.produce(eventsNow(100));
    await project.catchUp();
    expect(await joined(project)).toEqual(range(100).map((n) => ({ n, name: `user ${n}` })));
    const identify = ({ key, value, partition }) => [value.n, key, stream.key && partition];
    expect((await project.read('enriched')).map(identify).sort()).toEqual(
      (await project.read('events')).map(identify).sort(),
    );
  });

  test('left and required lookups, one on the result of another, equal the SQL join', async () => {
    const lookup = {
      user: { table: 'users', on: 'userId', fields: '*', required: true },
      city: { table: 'cities', on: 'user.city', fields: ['Country'] },
      owner: { table: 'users', on: 'n', fields: ['name'] },
    };
    const connectors = connector({ users: { partitions: 4 }, cities: { partitions: 3 } });
    const project = await newProject(kind, {
      connectors,
      joins: { enriched: { stream: 'events', lookup, key: 'city.country' } },
    });
    await fillUsers(project);
    await project.sql(`CREATE TABLE cities (code text PRIMARY KEY, country text); UPDATE users SET city = NULL WHERE id % 10 = 0;
      INSERT INTO cities SELECT 'c' || id, 'land ' || id % 2 FROM generate_series(0, 4) id`);
    await project.catchUp();
    const events = eventsNow(200).map((event) => ({
      ...event,
      userId: event.n % 13 === 0 ? null : (event.n * 7) % 130,
    }));
    await project.produce(events);
    await project.catchUp();
    const expected = await project.sql(
      `SELECT e.n, u.id, u.name, c.country, c.country AS key, o.name AS owner
       FROM json_to_recordset($1) AS e(n int, "userId" bigint) JOIN users u ON u.id = e."userId"
       LEFT JOIN cities c ON c.code = u.city LEFT JOIN users o ON o.id = e.n ORDER BY n`,
      [JSON.stringify(events)],
    );
    const found = (await project.read('enriched')).map(({ key, value: { n, user, city, owner } }) => {
      return { n, id: user.id, name: user.name, country: city?.country ?? null, key, owner: owner?.name ?? null };
    });
    expect(found.sort((a, b) => a.n - b.n)).toEqual(expected);
    expect((await project.status('enriched')).counts).toMatchObject({
      joined: expected.length,
      dropped: 200 - expected.length,
    });
  });

  test('a record that cannot be read becomes a dead letter, and the join goes on', async () => {
    const project = await newProject(kind);
    await fillUsers(project);
    await project.catchUp();
    const log = await project.log();
    const values = ['plain text', '\0\0\0\x7f\x7fx', '\0\0\0\0\x01\x02', null];
    await log.append(
      batchesOf(
        project.topic('events'),
        values.map((value) => ({ value })),
      )[0],
    );
    await project.produce(eventsNow(20));
    await project.catchUp();
    expect(await joined(project)).toHaveLength(20);
    const letters = await readAll(log, project.topic('_evert.dead-letters.enriched'));
    expect(letters.map(({ value }) => value)).toEqual(values);
    expect(letters.map(({ headers }) => Object.fromEntries(headers)['evert.error'])).toEqual([
      'it is not Avro in the Confluent wire format',
      'the registry has no schema 32639',
      'its bytes do not fit its schema',
      'it is not Avro in the Confluent wire format',
    ]);
    expect(letters[1].headers).toContainEqual(['evert.position', `${project.topic('events')}/0/1`]);
  });
});

test('a changed join is refused, and a stream that gains a field goes on', async () => {
  const project = await newProject('embedded');
  await fillUsers(project);
  await project.catchUp();
  await project.produce(eventsNow(1));
  project.configure({ joins: { enriched: { stream: 'events', lookup: { user: { ...USER_LOOKUP.user, on: 'n' } } } } });
  await expect(project.catchUp()).rejects.toMatchObject({ code: 'JOIN_CHANGED' });

  project.configure({ joins: { enriched: { stream: 'events', lookup: USER_LOOKUP } } });
  project.write('event.avsc', {
    ...EVENT_SCHEMA,
    fields: [{ name: 'added', type: 'string', default: 'none' }, ...EVENT_SCHEMA.fields],
  });
  await project.produce([{ n: 1, userId: 1, at: Date.now(), added: 'new' }]);
  await project.catchUp();
  const found = (await project.read('enriched')).map(({ value }) => [value.added, value.user.name]);
  expect(found.sort()).toEqual([
    ['new', 'user 1'],
    ['none', 'user 0'],
  ]);
});

test('a lookup value is brought to the text of the key', async () => {
  const tables = `CREATE TABLE users (id bigint PRIMARY KEY, name text); CREATE TABLE things (id uuid PRIMARY KEY, name text);
    INSERT INTO users VALUES (-9223372036854775808, 'least'), (7, 'seven');
    INSERT INTO things VALUES ('a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', 'thing')`;
  const lookup = {
    ...USER_LOOKUP,
    byText: { table: 'users', on: 'page', fields: 'name' },
    thing: { table: 'things', on: 'page', fields: 'name' },
  };
  const parts = { connectors: connector({ users: {}, things: {} }), joins: { enriched: { stream: 'events', lookup } } };
  const project = await newProject('embedded', parts, { tables });
  await project.produce([
    { n: 0, at: 0, userId: '-9223372036854775808', page: '007' },
    { n: 1, at: 0, page: 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11' },
  ]);
  await project.catchUp();
  const found = (await project.read('enriched')).map(({ value }) => [
    value.n,
    value.user?.name,
    value.byText?.name,
    value.thing?.name,
  ]);
  expect(found.sort()).toEqual([
    [0, 'least', 'seven', undefined],
    [1, undefined, undefined, 'thing'],
  ]);
});

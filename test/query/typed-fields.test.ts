import { randomUUID } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { loadConfig } from '../../config/load.ts';
import { Generations } from '../../indexers/generations/generations.ts';
import { Services } from '../../ops/services.ts';
import { parseExpression } from '../../sql/parse.ts';
import { silent } from '../support/basics.ts';
import { BACKENDS, newIndexed } from '../support/indexes.ts';
import { connector } from '../support/project.ts';
import { newQueried } from '../support/queries.ts';

const idsOf = ({ hits }) => hits.map(({ id }) => id);
const findingOf = async (evert, name) => (await evert.check()).findings.find((finding) => finding.name === name);
const reasonsOf = (outcome) =>
  JSON.stringify(outcome)
    .match(/(?<="reason":")[^"]+/g)
    .sort();

const TABLES = String.raw`CREATE EXTENSION citext; CREATE TYPE level AS ENUM ('low', 'high');
  CREATE TABLE users (id int PRIMARY KEY, attrs jsonb, "Город" text);
  INSERT INTO users VALUES
    (1, '{"color": "red", "tags": ["a", "b"], "note": "one\ntwo", "size": {"w": 2.5}, "exact": 9007199254740993, "ok": true, "at": "2026-03-01 12:00+02"}', 'Омск'),
    (2, '{"color": "blue", "tags": "a", "size": {"w": 10}, "exact": 0.10, "ok": false}', 'Тверь'),
    (3, '{"color": "red", "tags": [], "size": null}', NULL), (4, NULL, 'Омск'),
    (11, '{"size": {"w": "wide"}}', NULL), (12, '{"color": {"r": 1}}', NULL), (13, '{"at": "soon"}', NULL),
    (14, '{"size": {"w": 9007199254740993}}', NULL);
  CREATE TABLE grids (id int PRIMARY KEY, cells int[], emails citext[], days date[], size text, ratio float8, day date);
  INSERT INTO grids VALUES (1, '{{1,2},{3,NULL}}', '[0:2]={"Ann, X",b,"ANN, x"}', '{{2026-01-02},{infinity}}', '12', 1, 'infinity'),
    (2, '{3}', '{B}', NULL, NULL, NULL, '200000-01-01');
  INSERT INTO grids (id, size, ratio, day) VALUES (11, 'large', 1, NULL), (12, '1', 'NaN', NULL), (13, '1', 1, '5874897-12-31');
  CREATE TABLE tasks (id int PRIMARY KEY, level level, levels level[]);
  INSERT INTO tasks VALUES (1, 'high', '{high}'), (2, 'low', '{high,low}'), (3, NULL, NULL)`;
const FIELDS = {
  users: {
    id: 'number',
    attrs: 'text',
    'attrs.color': 'keyword',
    'attrs.tags': 'keyword',
    'attrs.size.w': 'number',
    'attrs.exact': 'decimal',
    'attrs.ok': 'boolean',
    'attrs.at': 'time',
    Город: 'keyword',
  },
  grids: { cells: 'number', emails: 'keyword', days: 'time', size: 'number', ratio: 'number', day: 'time' },
  tasks: { id: 'number', level: 'keyword', levels: 'keyword' },
  events: { 'extra.campaign': 'keyword', 'extra.cost': 'decimal', 'extra.paid': 'boolean', 'extra.at': 'time' },
};

describe.each(BACKENDS)('on %s', (backend) => {
  test('JSON, maps, arrays of any shape and enums that grow are indexed exactly, and misfits are rejected', async () => {
    const indexes = Object.fromEntries(
      Object.entries(FIELDS).map(([from, fields]) => [`${from}_index`, { from, fields, backend }]),
    );
    const tables = { users: { partitions: 1 }, grids: { partitions: 1 }, tasks: { partitions: 1 } };
    const streams = { events: { schema: 'extra.avsc', partitions: 1 } };
    const project = await newQueried({ connectors: connector(tables), streams, indexes }, { tables: TABLES });
    const extra = { name: 'extra', type: { type: 'map', values: 'string' } };
    project.write('extra.avsc', { type: 'record', name: 'Event', fields: [extra] });
    const spring = { campaign: 'spring', cost: '0.10', paid: 'true', at: '2026-03-01' };
    await project.produce([{ extra: spring }, { extra: { ...spring, cost: '0.2' } }, { extra: {} }]);
    await project.catchUp();
    await project.sql(`ALTER TYPE level ADD VALUE 'medium' BEFORE 'high'`);
    await project.sql(`INSERT INTO tasks VALUES (4, 'medium', '{medium}')`);
    await project.catchUp();

    await project.use(async (evert) => {
      const rows = async (sql) => (await evert.query(sql)).rows;
      const same = async (sql) => {
        const table = /FROM (\w+)/.exec(sql)[1];
        const kept = sql.replace(`FROM ${table}`, `FROM (SELECT * FROM ${table} WHERE id < 10) kept`);
        const types = { getTypeParser: (oid) => ([20, 23].includes(oid) ? Number : String) };
        expect(await rows(sql.replace(table, `${table}_index`)), sql).toEqual(await project.sql({ text: kept, types }));
      };
      await same(`SELECT attrs->>'color' AS color, count(*) FROM users GROUP BY 1 ORDER BY 1`);
      await same(`SELECT id FROM users WHERE (attrs->'size'->>'w')::numeric > 3 ORDER BY id`);
      await same(`SELECT id FROM users WHERE attrs->>'tags' = 'a' ORDER BY id`);
      await same(`SELECT id FROM users WHERE NOT (attrs->>'ok')::boolean ORDER BY id`);
      await same(`SELECT id FROM users WHERE (attrs->>'at')::timestamptz = '2026-03-01 10:00Z'`);
      const midnight = `date_trunc('day', timestamptz '2026-03-01 23:30Z' AT TIME ZONE 'Asia/Tokyo') - interval '5 hours'`;
      await same(`SELECT id FROM users WHERE (attrs->>'at')::timestamptz = (${midnight}) AT TIME ZONE 'Asia/Tokyo'`);
      await same(`SELECT id FROM users WHERE (attrs->>'at')::timestamptz < timestamptz 'infinity' - interval '1 day'`);
      await same(`SELECT id FROM users WHERE attrs->>'color' = ANY(ARRAY['blue']) OR id = ANY('{4,9}') ORDER BY id`);
      await expect(rows(`SELECT id FROM users_index WHERE attrs.color ~ 'r'`)).rejects.toThrow(
        'the operator ~ in WHERE',
      );
      await same(`SELECT sum((attrs->>'exact')::numeric) FROM users`);
      await same(`SELECT "Город", count(*) FROM users WHERE "Город" = 'Омск' GROUP BY 1`);
      expect(await rows(`SELECT attrs.tags FROM users_index WHERE 'a' = ANY(attrs.tags)`)).toEqual([
        { tags: ['a', 'b'] },
        { tags: 'a' },
      ]);
      await expect(rows('SELECT count(*) FROM users_index GROUP BY attrs.tags')).rejects.toThrow(
        'attrs.tags has an array in some of the rows',
      );
      expect(idsOf(await evert.search('users_index', 'two', { filter: { город: 'Омск', 'attrs.tags': 'b' } }))).toEqual(
        ['1'],
      );
      expect(
        await rows(
          `SELECT extra.campaign, sum(extra.cost), max(extra.at) FROM events_index WHERE extra.paid GROUP BY 1`,
        ),
      ).toEqual([{ campaign: 'spring', sum: '0.30', max: '2026-03-01T00:00:00.000Z' }]);

      expect(await rows('SELECT cells, emails, days, day FROM grids_index')).toEqual([
        {
          cells: [1, 2, 3],
          emails: ['Ann, X', 'b', 'ANN, x'],
          days: ['2026-01-02T00:00:00.000Z', 'Infinity'],
          day: 'Infinity',
        },
        { cells: [3], emails: ['B'], days: [], day: '+200000-01-01T00:00:00.000Z' },
      ]);
      expect((await evert.search('grids_index', '', { facets: ['emails'] })).facets.emails).toEqual([
        { value: 'b', count: 2 },
        { value: 'Ann, X', count: 1 },
      ]);

      await same('SELECT id, level FROM tasks ORDER BY level DESC');
      await same(`SELECT min(level), max(level) FROM tasks WHERE level <= 'medium'`);
      expect(idsOf(await evert.search('tasks_index', '', { sort: ['levels'] }))).toEqual(['2', '4', '1', '3']);
      await expect(rows(`SELECT id FROM tasks_index WHERE level = 'urgent'`)).rejects.toThrow(
        "'urgent' is not a valid level",
      );
      expect(await findingOf(evert, 'tasks_index')).toMatchObject({
        message: 'generation 1 is live',
        warning: undefined,
      });

      expect((await evert.check()).ok).toBe(true);

      const [users, grids] = [await evert.index('users_index').verify(), await evert.index('grids_index').verify()];
      expect(reasonsOf(users)).toEqual([
        'its attrs.at is not a time with the year first',
        'its attrs.color is a JSON object: name a key within it',
        'its attrs.size.w has more than 15 digits, which a number field cannot hold: make it a decimal',
        'its attrs.size.w is a JSON string, and the field is a number',
      ]);
      expect(reasonsOf(grids)).toEqual([
        'its day is more than 292,000 years from 1970',
        'its ratio is NaN or infinite, which a number field cannot hold: make it a decimal',
        'its size is not a number',
      ]);
      for (const outcome of [users, grids]) expect(JSON.stringify(outcome)).toContain('"differing":0');
    });
  });
});

test('a generation of the first release keeps its meaning, and check says to rebuild it only if that was wrong', async () => {
  const tables = `CREATE TABLE users (id int PRIMARY KEY, name text COLLATE "und-x-icu", sku char(8), price numeric, cost numeric(8, 2), spot point);
    INSERT INTO users VALUES (1, 'Ann', 'AB12', 9.50, 1), (2, 'Bo', 'AB12', 100.00, 1), (3, 'Cy', 'CD34', 99, 1)`;
  const where = `price > '9.99'`;
  const project = await newIndexed('sqlite', {}, { tables });
  const indexes = {
    people: { from: 'users', where, fields: { sku: 'keyword' } },
    right: { from: 'users', where: 'sku IS NOT NULL', fields: { name: 'text', cost: 'number' } },
    doubtful: { from: 'users', fields: { name: 'keyword', price: 'number', spot: 'keyword' } },
  };
  project.configure({ indexes });
  await project.catchUp('db');
  const services = await Services.open(loadConfig(project.configFile, project.env), { logger: silent });
  const { context } = services.deployment;
  const topic = project.topic('users');
  const source = await context.log.identity(topic);
  for (const name of ['people', 'right']) {
    const fields = Object.entries(indexes[name].fields).map(([path, type]) => ({ path, type }));
    const definition = { topic, kind: 'table', fields, where: parseExpression(indexes[name].where) };
    await new Generations(context, name).record(() => ({ action: 'create', id: randomUUID(), definition, source }));
  }
  await services.close();
  await project.catchUp();

  // As text, only 99 is above 9.99.
  expect(await project.ids('')).toEqual(['3']);
  await project.use(async (evert) => {
    expect(await findingOf(evert, 'right')).toMatchObject({ message: 'generation 1 is live', warning: undefined });
    expect(await findingOf(evert, 'people')).toMatchObject({
      message: 'generation 1 is live',
      warning: expect.stringContaining(
        'compares sku as text and not as char; computes its where on text. It should be rebuilt',
      ),
    });
    expect((await findingOf(evert, 'doubtful')).warning.split('\n')).toEqual([
      expect.stringMatching(/price is a numeric .* index it as decimal/),
      expect.stringMatching(/spot is filtered and sorted by its text, .* point/),
      expect.stringMatching(/on name, a sort or a range .* collation und-x-icu/),
    ]);
  });
  await project.control('rebuild');
  await project.control('cutover');
  const expected = await project.sql(`SELECT id::text FROM users WHERE ${where} AND sku = 'AB12'`);
  expect(await project.ids('', { filter: { sku: 'AB12' } })).toEqual(expected.map(({ id }) => id));
  expect((await project.use((evert) => findingOf(evert, 'people'))).warning).toBeUndefined();
});

test('records from before their schema had the types are indexed by those types', async () => {
  const fields = { price: 'decimal', 'attrs.color': 'keyword' };
  const streams = { events: { schema: 'sale.avsc', id: 'price', partitions: 1 } };
  const indexes = { sales: { from: 'events', where: `price > '9.99' AND attrs->>'color' <> 'blue'`, fields } };
  const project = await newQueried({ streams });
  const define = (typeOf) => {
    const columns = [
      { name: 'price', type: typeOf('numeric') },
      { name: 'attrs', type: typeOf('jsonb') },
    ];
    project.write('sale.avsc', { type: 'record', name: 'Sale', fields: columns });
  };
  const sale = (price, color) => ({ price, attrs: JSON.stringify({ color }) });
  define(() => 'string');
  await project.produce([sale('100.00', 'red'), sale('9.50', 'red'), sale('11', 'blue')]);
  define((name) => ({ type: 'string', 'evert.type': { name } }));
  await project.produce([sale('20', 'green')]);
  project.configure({ indexes });
  await project.catchUp();
  expect((await project.search('sales', '', { sort: ['price'] })).hits.map(({ doc }) => doc)).toEqual([
    { price: '20', attrs: { color: 'green' } },
    { price: '100.00', attrs: { color: 'red' } },
  ]);
});

import { describe, expect, test } from 'vitest';
import { Span } from '../../base/bytes.ts';
import { loadConfig } from '../../config/load.ts';
import { describeTable } from '../../connectors/catalog/source-table.ts';
import { Database } from '../../connectors/protocol/database.ts';
import { schemaIdOf } from '../../schema/frame.ts';
import { expectTopicToEqualTable, latestCut, newCapture, RELEASES } from '../support/capture.ts';
import { readAll } from '../support/logs.ts';

/** Reads the stored schemas as plain JSON, as another program would. */
async function stored(project, name = 'users') {
  const log = await project.log();
  const entries = (await readAll(log, project.topic('_evert.schemas'))).map(({ value }) => JSON.parse(value).entry);
  const fieldsOf = (id) => {
    const { fields } = JSON.parse(entries.find((entry) => entry.id === id).schema);
    return fields[0].name === 'op' ? fields[1].type[1].fields : fields;
  };
  const typesOf = (id) =>
    Object.fromEntries(fieldsOf(id).map(({ name, type }) => [name, [type].flat().at(-1)['evert.type']]));
  const cut = (await latestCut(project, log)).tables[project.topic('users')];
  const records = await readAll(log, project.topic(name), undefined, 'hex');
  const ids = records.flatMap(({ value }) => (value ? schemaIdOf(Span.of(Buffer.from(value, 'hex'))) : []));
  return {
    cut,
    types: typesOf(cut.schemaId),
    changeTypes: () => typesOf(cut.changesSchemaId),
    written: ids.map(typesOf),
  };
}

const CHANGES = { partitions: 1, changes: 'edits' };
const level = (...labels) => ({ name: 'level', kind: 'enum', labels });
const LEVEL = level('low', 'mid', 'high');
const ICU = { name: 'en-x-icu', ordersByCodePoint: false, isDeterministic: true };
const TYPES = `BEGIN; CREATE TYPE level AS ENUM ('low', 'high'); ALTER TYPE level ADD VALUE 'mid' BEFORE 'high'; COMMIT;
  CREATE TYPE levels AS RANGE (subtype = level); CREATE EXTENSION citext; CREATE TYPE pair AS (a int, b int);
  CREATE DOMAIN price AS numeric(8,2); CREATE DOMAIN cost AS price; CREATE DOMAIN word AS varchar(9) COLLATE "en-x-icu";
  CREATE COLLATION folding (provider = icu, locale = 'und-u-ks-level2', deterministic = false)`;
const PRICE = { name: 'numeric', precision: 8, scale: 2 };

const CARRIED = [
  ...['int', 'bigint', 'boolean', 'float8', 'date', 'timestamptz(3)', 'uuid', 'bytea', 'text COLLATE "C"'].map(
    (type) => [type, undefined],
  ),
  ['smallint', { name: 'int2' }],
  ['real', { name: 'float4' }],
  ['numeric', { name: 'numeric' }],
  ['numeric(5,-2)', { name: 'numeric', precision: 5, scale: -2 }],
  ['cost', PRICE],
  ['price[]', { name: '_numeric', kind: 'array', element: PRICE }],
  ['numeric(8,2)[]', { name: '_numeric', kind: 'array', element: PRICE }],
  ['char(8) COLLATE "C"', { name: 'bpchar', length: 8 }],
  ['bit(3)', { name: 'bit', length: 3 }],
  ['word', { name: 'varchar', length: 9, collation: ICU }],
  ['word[]', { name: '_varchar', kind: 'array', element: { name: 'varchar', length: 9, collation: ICU } }],
  ['text COLLATE folding', { name: 'text', collation: { ...ICU, name: 'folding', isDeterministic: false } }],
  ['citext COLLATE "en-x-icu"', { name: 'citext', kind: 'extension', collation: ICU, foldsOnlyAscii: true }],
  ['level', LEVEL],
  ['levels', { name: 'levels', kind: 'range', element: LEVEL }],
  ['int4multirange', { name: 'int4multirange', kind: 'multirange', element: { name: 'int4' } }],
  ['pair', { name: 'pair', kind: 'composite' }],
  ['jsonb', { name: 'jsonb' }],
];

describe.each(RELEASES)('on the %s Postgres', (release) => {
  test('a field carries what Avro does not say of its type, from snapshot and stream and in changes', async () => {
    const columns = CARRIED.map(([type], index) => `c${index} ${type}`);
    const tables = `${TYPES}; CREATE TABLE users (id int PRIMARY KEY, ${columns}); INSERT INTO users VALUES (1)`;
    const project = await newCapture(tables, { release, users: CHANGES });
    await project.catchUp();
    await project.sql('INSERT INTO users VALUES (2)');
    await project.catchUp();
    const expected = Object.fromEntries(CARRIED.map(([, type], index) => [`c${index}`, type]));
    const { types, changeTypes, written } = await stored(project);
    expect([types, changeTypes(), ...written]).toEqual([expected, expected, expected, expected]);
  });
});

test("text has the database's own collation", async () => {
  const host = await newCapture();
  const name = `${host.database.client.database}_icu`;
  await host.sql(`CREATE DATABASE ${name} TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'sv'`);
  const url = Object.assign(new URL(host.database.url), { pathname: name }).href;
  try {
    const { type } = await Database.use(url, {}, async (database) => {
      await database.query('create a table', 'CREATE TABLE users (id text PRIMARY KEY)');
      const config = loadConfig(host.configFile, host.env).sources.get('users');
      return (await describeTable(database, config)).encoder.schema.type.fields[0];
    });
    expect(type.postgres).toEqual({ name: 'text', collation: { ...ICU, name: 'sv' } });
  } finally {
    await host.sql(`DROP DATABASE ${name} WITH (FORCE)`);
  }
});

describe('when a type changes while the connector is behind', () => {
  const TABLE = `${TYPES}; CREATE TABLE users (id int PRIMARY KEY, l level, ls level[], r levels, n numeric(8,2), t text COLLATE "C");
    INSERT INTO users (id, l, n, t) VALUES (1, 'mid', 1.5, 'a')`;

  async function after(statements) {
    const project = await newCapture(TABLE, { users: CHANGES });
    await project.catchUp();
    const { unknown } = (await stored(project)).cut;
    for (const statement of statements) await project.sql(statement);
    await project.catchUp();
    const found = await stored(project, 'edits');
    return { project, ...found, newSpans: found.cut.unknown.slice(unknown.length) };
  }

  test('a new label, collation or precision gives a new schema and no snapshot', async () => {
    const { project, types, changeTypes, written, newSpans } = await after([
      `INSERT INTO users (id, n) VALUES (2, 2)`,
      `ALTER TYPE level ADD VALUE 'least' BEFORE 'low'`,
      `ALTER TABLE users ALTER n TYPE numeric(12,2), ALTER t TYPE text COLLATE "en-x-icu"`,
      `INSERT INTO users (id, l) VALUES (3, 'least')`,
    ]);
    const expected = { l: level('least', 'low', 'mid', 'high'), n: { precision: 12 }, t: { collation: ICU } };
    expect([types, changeTypes(), ...written]).toMatchObject([expected, expected, { n: PRICE }, expected]);
    expect(newSpans).toEqual([]);
    expect(await project.read('users')).toHaveLength(3);
  });

  test('a stored schema that says less than the catalog is replaced at the start, with no snapshot', async () => {
    // The name of a type is no part of the table's fingerprint.
    const { project, types, changeTypes, newSpans } = await after(['ALTER TYPE level RENAME TO grade']);
    expect([types.l.name, changeTypes().l.name, newSpans]).toEqual(['grade', 'grade', []]);
    expect(await project.read('users')).toHaveLength(1);
  });

  test('a renamed label keeps its rank in the events that have it, and leaves the topic', async () => {
    const { project, types, written } = await after([
      `INSERT INTO users (id, l) VALUES (2, 'mid')`,
      `ALTER TYPE level RENAME VALUE 'mid' TO 'fair'`,
    ]);
    expect(written).toMatchObject([{ l: level('low', 'mid', 'fair', 'high') }]);
    expect(types.l).toEqual(level('low', 'fair', 'high'));
    await expectTopicToEqualTable(project, 'users', 'id, l, ls, r, n, t');
  });

  test.each([
    ['l', `'a "b", {c}'`],
    ['ls', `ARRAY[['low', NULL], ['a "b", {c}', 'mid']]::level[]`],
    ['r', `levels('low', 'a "b", {c}')`],
  ])('a label that came and went is in the schema of its event, and leaves the topic: %s', async (column, value) => {
    const { project, written } = await after([
      `ALTER TYPE level ADD VALUE 'a "b", {c}'`,
      `INSERT INTO users (id, ${column}) VALUES (2, ${value})`,
      `ALTER TYPE level RENAME VALUE 'a "b", {c}' TO 'top'`,
    ]);
    const type = written[0][column];
    expect((type.element ?? type).labels).toEqual(['low', 'mid', 'high', 'top', 'a "b", {c}']);
    await expectTopicToEqualTable(project, 'users', 'id, l, ls::text, r, n, t');
  });

  test('rows keep the type that they were written with, even one that has been dropped', async () => {
    const { project, types, written } = await after([
      `INSERT INTO users (id, l, n) VALUES (2, 'low', 2)`,
      'ALTER TABLE users ALTER n TYPE text COLLATE "C", ALTER l TYPE text COLLATE "C"; DROP TYPE level CASCADE',
      `INSERT INTO users (id, l, n) VALUES (3, 'any', '3')`,
      'ALTER TABLE users ALTER n TYPE numeric(8,2) USING n::numeric',
    ]);
    expect(written.map(({ l, n }) => ({ l, n }))).toEqual([{ l: LEVEL, n: PRICE }, {}]);
    expect(types).toEqual({ n: PRICE });
    await expectTopicToEqualTable(project);
  });
});

test('a running connector writes no row under a schema that lacks its label', async () => {
  const project = await newCapture(`${TYPES}; CREATE TABLE users (id int PRIMARY KEY, l level)`, { users: CHANGES });
  await project.catchUp();
  const stop = new AbortController();
  const running = project.use((evert) => evert.run({ signal: stop.signal }));
  const labels = ['low', 'a', 'b', 'c'];
  for (const [id, label] of labels.entries()) {
    await project.sql(`ALTER TYPE level ADD VALUE IF NOT EXISTS '${label}' BEFORE 'high'`);
    await project.sql(`INSERT INTO users VALUES (${id}, '${label}')`);
    await expect.poll(async () => (await project.read('users')).length, { interval: 20 }).toBe(id + 1);
    const { types, written } = await stored(project);
    const [{ order }] = await project.sql('SELECT enum_range(NULL::level)::text[] AS order');
    expect([types.l.labels, written[id].l.labels]).toEqual([order, order]);
  }
  stop.abort();
  await running;
});

import avro from 'avsc';
import { describe, expect, test } from 'vitest';
import { Names } from '../../coordination/names.ts';
import { BuiltInRegistry } from '../../schema/built-in-registry.ts';
import { Schema } from '../../schema/schema.ts';
import { range } from '../support/basics.ts';
import { batchesOf, KEEP, LOG_KINDS } from '../support/logs.ts';
import { EVENT_SCHEMA, EVENTS, joined, newProject } from '../support/project.ts';

const record = (name, fields) => ({
  type: 'record',
  name,
  fields: Object.entries(fields).map(([name, type]) => ({ name, type })),
});
const ROW = record('Value', { id: 'int', name: ['null', 'string'] });
const ENVELOPE = record('Envelope', {
  before: ['null', ROW],
  after: ['null', 'Value'],
  source: record('Source', { lsn: 'long' }),
  op: 'string',
});

/** A project with no connector, and a way to write its topics as another program would. */
async function outsiders(kind, table, stream = {}) {
  const parts = {
    connectors: {},
    tables: { users: { external: true, ...table } },
    streams: { events: { ...EVENTS.events, external: true, ...stream } },
  };
  const project = await newProject(kind, parts);
  project.write('row.avsc', ROW);
  const log = await project.log();
  const registry = new BuiltInRegistry(log, new Names(project.topic('').slice(0, -1)));
  for (const name of ['users', 'events'])
    await log.ensureTopic(project.topic(name), { partitions: 3, stamp: 'writer', cleanup: KEEP });
  const encoder = async (subject, schema) => {
    const frame = Buffer.of(
      0,
      0,
      0,
      0,
      await registry.register(project.topic(subject), new Schema(JSON.stringify(schema))),
    );
    return (value) => Buffer.concat([frame, avro.Type.forSchema(schema).toBuffer(value)]);
  };
  const write = async (name, records) => {
    for (const batch of batchesOf(project.topic(name), records)) await log.append(batch);
  };
  return { project, encoder, write };
}

describe.each(LOG_KINDS)('topics that others write, on the %s log', (kind) => {
  test("a table in Debezium's envelope with struct keys, and events of several writer schemas", async () => {
    const { project, encoder, write } = await outsiders(kind, {});
    const key = await encoder('users-key', record('Key', { id: 'int' }));
    const value = await encoder('users-value', ENVELOPE);
    const change = (id, name) => ({
      partition: id % 3,
      key: key({ id }),
      value:
        name === undefined
          ? null
          : value({ before: null, after: name && { id, name }, source: { lsn: 1 }, op: name ? 'u' : 'd' }),
    });
    await write('users', [
      ...range(6).map((id) => change(id, `user ${id}`)),
      change(1, 'renamed'),
      change(2, null),
      change(2),
      change(3),
    ]);
    const older = await encoder(
      'other-value',
      record('Old', { userId: 'int', n: 'int', at: EVENT_SCHEMA.fields[1].type, extra: 'string' }),
    );
    const newer = await encoder('events-value', EVENT_SCHEMA);
    const events = (from) =>
      range(5).map((id) => ({
        partition: id % 2,
        value: (id % 2 ? older : newer)({ n: from + id, userId: id, at: 5, extra: '' }),
      }));
    await write('events', events(0));
    await project.catchUp();
    await write('users', [change(0), change(3, 'back')]);
    await write('events', events(5));
    await project.catchUp();
    expect((await joined(project)).map(({ name }) => name)).toEqual([
      'user 0',
      'renamed',
      null,
      null,
      'user 4',
      null,
      'renamed',
      null,
      'back',
      'user 4',
    ]);
  });

  test('JSON in a table and in a stream, which can be indexed too', async () => {
    const { project, write } = await outsiders(
      kind,
      { format: 'json', envelope: 'debezium', schema: 'row.avsc', key: 'id' },
      { format: 'json' },
    );
    project.configure({ indexes: { pages: { from: 'events', fields: { page: 'text' } } } });
    const wrapped = (payload) => JSON.stringify({ schema: {}, payload });
    const rows = range(20_000).map((id) => ({
      partition: id % 3,
      key: wrapped({ id }),
      value: wrapped({ after: { id, name: `user ${id}`, more: 1 } }),
    }));
    await write('users', [...rows, { partition: 1, key: wrapped({ id: 7 }) }]);
    await write(
      'events',
      [19_999, 7].map((userId, n) => ({
        value: JSON.stringify({ n, userId, at: '2026-01-01T00:00:00Z', page: 'a page', unknown: [] }),
      })),
    );
    await project.catchUp();
    expect((await joined(project)).map(({ name }) => name)).toEqual(['user 19999', null]);
    expect((await project.search('pages', 'page')).total).toBe(2);
  });
});

describe("Debezium's changes", () => {
  const UNAVAILABLE = '__debezium_unavailable_value';
  const JSON_TABLE = { format: 'json', envelope: 'debezium', schema: 'row.avsc', key: 'id' };
  const named = (type, name) => ({ type, 'connect.name': `io.debezium.${name}` });

  /** A change in JSON with no schema. Its row's id chooses its partition. */
  const change = (op, lsn, after, partition = after?.id % 3) => ({
    partition,
    key: after && JSON.stringify({ id: after.id }),
    value: JSON.stringify({ payload: { op, after: op === 'd' ? null : after, source: { lsn, ts_ms: 1 } } }),
  });

  /** Gives the function that joins an event for each id, and gives the rows that they got. */
  function asker({ project, write }, fields, where) {
    project.configure({
      joins: { enriched: { stream: 'events', lookup: { user: { table: 'users', on: 'userId', fields } }, where } },
    });
    return async (...ids) => {
      await write(
        'events',
        ids.map((userId, n) => ({ partition: 0, value: JSON.stringify({ n, userId, at: 5 }) })),
      );
      await project.catchUp();
      return (await project.read('enriched')).slice(-ids.length).map(({ value }) => value.user);
    };
  }

  async function tableOf(table, row, fields = row ? Object.keys(row) : ['name']) {
    const outside = await outsiders('embedded', table, { format: 'json' });
    if (row) outside.project.write('row.avsc', record('Value', row));
    return { ...outside, ask: asker(outside, fields) };
  }

  test('a truncate removes the rows that came before it in the source, in whatever order the partitions are read', async () => {
    const { write, ask } = await tableOf(JSON_TABLE);
    const insert = (lsn, id) => change('c', lsn, { id, name: `at ${lsn}` });
    const many = range(4000).map((n) => insert(5, 100 + n));
    await write('users', [...many, insert(10, 0), insert(11, 1), insert(30, 4)]);
    expect((await ask(0, 1, 4)).map((row) => row?.name)).toEqual(['at 10', 'at 11', 'at 30']);
    await write('users', [change('t', 20, undefined, 0), change('m', 21, undefined, 0), insert(31, 3)]);
    expect((await ask(0, 1, 3, 4)).map((row) => row?.name)).toEqual([undefined, undefined, 'at 31', 'at 30']);
    expect(await ask(100, 2000, 4099)).toEqual([null, null, null]);
    await write('users', [insert(12, 2), insert(32, 5)]);
    expect((await ask(2, 5)).map((row) => row?.name)).toEqual([undefined, 'at 32']);
  });

  test('a placeholder keeps the earlier value, and stops the join by name while there is none', async () => {
    const list = (items) => ['null', { type: 'array', items }];
    const row = { id: 'int', n: 'int', text: 'string', bytes: 'bytes', texts: list('string'), longs: list('long') };
    const { write, ask } = await tableOf(JSON_TABLE, row);
    const whole = { text: 'long', bytes: 'AQI=', texts: ['a'], longs: ['1'] };
    const bytes = Buffer.from(UNAVAILABLE);
    const unchanged = { text: UNAVAILABLE, bytes: bytes.toString('base64'), texts: [UNAVAILABLE], longs: [...bytes] };
    await write('users', [change('r', 1, { id: 1, n: 1, ...whole }), change('u', 2, { id: 1, n: 2, ...unchanged })]);
    expect(await ask(1)).toMatchObject([{ n: 2, ...whole }]);
    await write('users', [change('u', 3, { id: 2, n: 3, ...unchanged })]);
    await expect(ask(2)).rejects.toThrow(`its field text holds ${UNAVAILABLE}`);
    await write('users', [change('u', 4, { id: 2, n: 4, ...whole })]);
    expect(await ask(2)).toMatchObject([{ n: 4, ...whole }]);
  });

  test('JSON with no schema is read by the declared types, and what has two readings is refused', async () => {
    const price = { type: 'bytes', logicalType: 'decimal', precision: 9, scale: 2 };
    const { write, ask } = await tableOf(JSON_TABLE, { id: 'int', price, seen: named('long', 'time.MicroTimestamp') });
    const prices = ['B88=', '19.99', 19.99, { scale: 3, value: 'ThY=' }];
    await write(
      'users',
      prices.map((price, id) => change('c', id, { id, price, seen: 1_000_001 })),
    );
    expect(await ask(0, 1, 2, 3)).toMatchObject(
      prices.map(() => ({ price: '19.99', seen: '1970-01-01T00:00:01.000001' })),
    );
    await write('users', [change('c', 9, { id: 9, price: '1234', seen: 0 })]);
    await expect(ask(9)).rejects.toThrow('its field price could be digits or base64');
  });

  test('an unknown operation is refused by name', async () => {
    const { write, ask } = await tableOf(JSON_TABLE);
    await write('users', [change('x', 1, { id: 1 })]);
    await expect(ask(1)).rejects.toThrow('its operation "x" is none of');
  });

  test('a row is deleted in the flattened form, and by a record with no key', async () => {
    const { write, ask } = await tableOf({ ...JSON_TABLE, envelope: undefined });
    const flat = (id, deleted, key) => ({
      partition: 0,
      key,
      value: JSON.stringify({ id, name: 'a', __deleted: deleted }),
    });
    await write('users', [
      flat(1, 'false', '1'),
      flat(2, 'false'),
      flat(3, 'false'),
      flat(1, 'true', '1'),
      flat(2, 'true'),
    ]);
    expect((await ask(1, 2, 3)).map((row) => row?.name)).toEqual([undefined, undefined, 'a']);
  });

  const TYPED_ROW = record('Value', {
    id: 'int',
    born: named('int', 'time.Date'),
    wakes: named('long', 'time.MicroTime'),
    seen: named('long', 'time.MicroTimestamp'),
    paid: ['null', named('string', 'time.ZonedTimestamp')],
    total: record('io.debezium.data.VariableScaleDecimal', { scale: 'int', value: 'bytes' }),
  });

  async function typedTable() {
    const outside = await tableOf({ key: 'id' }, undefined, ['born', 'wakes', 'seen', 'paid', 'total']);
    const fields = ENVELOPE.fields.with(0, { name: 'before', type: ['null', TYPED_ROW] });
    const value = await outside.encoder('users-value', { ...ENVELOPE, fields });
    const total = { scale: 2, value: Buffer.from('B88=', 'base64') };
    const after = { id: 1, born: 1, wakes: 3_600_500_000, seen: 1_000_001, paid: '2026-03-14T01:02:03Z', total };
    const avroChange = (op, lsn, row) => ({
      partition: 0,
      value: value({ before: null, after: row, source: { lsn }, op }),
    });
    await outside.write('users', [
      avroChange('c', 1, { ...after, id: 2 }),
      avroChange('t', 2, null),
      avroChange('c', 3, after),
    ]);
    return outside;
  }

  test("in Avro, the registry's schema gives each column its type", async () => {
    const { ask } = await typedTable();
    const times = { born: '1970-01-02', wakes: '01:00:00.5', seen: '1970-01-01T00:00:01.000001' };
    expect(await ask(1, 2)).toMatchObject([{ ...times, paid: '2026-03-14T01:02:03.000000Z', total: '19.99' }, null]);
  });

  test("SQL compares Debezium's decimals and times by their values", async () => {
    const conditions = [`"user".total > '9.99'`, `"user".paid = '2026-03-14 02:02:03+01'`, `"user".wakes < '9:00'`];
    const ask = asker(await typedTable(), ['total', 'paid', 'wakes'], conditions.join(' AND '));
    expect(await ask(1)).toMatchObject([{ total: '19.99' }]);
  });

  test("a column keeps Debezium's form while a join writes it so", async () => {
    const outside = await typedTable();
    const ask = asker(outside, ['paid']);
    outside.project.write('row.avsc', record('Value', { id: 'int', paid: ['null', 'string'] }));
    for (const schema of ['row.avsc', undefined]) {
      outside.project.configure({ tables: { users: { external: true, key: 'id', schema } } });
      expect(await ask(1)).toEqual([{ paid: '2026-03-14T01:02:03Z' }]);
    }
  });
});

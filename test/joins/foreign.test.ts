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

// Reads the values of another program's table as changes: in Debezium's envelope, in its flattened form, or bare rows.
import { type ByteWriter, Span } from '../../base/bytes.ts';
import { isMapping } from '../../base/mapping.ts';
import { bodyOf, schemaIdOf } from '../frame.ts';
import { narrowToBytes, RecordLayout } from '../layout.ts';
import { conversion } from '../projection.ts';
import { BySchema, MALFORMED, type Registry, Unreadable } from '../registry.ts';
import type { Schema } from '../schema.ts';
import { type AvroType, type FieldPath, findField, type RecordType, withoutNull } from '../types.ts';
import type { Encoding } from '../value-reader.ts';
import { connectJsonWriter, parseConnectJson, schemaOfField } from './connect-json.ts';

/** Appends a row in the table's schema. */
export type RowWriter = (out: ByteWriter) => 'read' | Unreadable;

/** Where a change lies in the source's history. Each number is NaN if the record does not have it. */
export interface SourcePosition {
  readonly lsn: number;
  readonly timeMs: number;
}

/** It is valid until the next value is read. */
export interface Change {
  readonly operation: 'write' | 'snapshot' | 'delete' | 'truncate' | 'message';
  /** Only a change in the envelope has a position. */
  readonly position?: SourcePosition;
  readonly before?: RowWriter;
  /** A write and a snapshot have it, and no other operation does. */
  readonly after?: RowWriter;
}

export interface ChangeReader {
  read(value: Span): Change | Unreadable | 'needs-schema';
  /** Fetches the schema that `read` needs. */
  load(value: Span): Promise<unknown>;
}

export const TOMBSTONE: Change = { operation: 'delete' };

const OPERATIONS: ReadonlyMap<unknown, Change['operation']> = new Map([
  ['c', 'write'],
  ['u', 'write'],
  ['r', 'snapshot'],
  ['d', 'delete'],
  ['t', 'truncate'],
  ['m', 'message'],
] as const);
const NO_ENVELOPE = new Unreadable("it is not in Debezium's envelope");
/** The flattened form marks a delete with this field, where `delete.tombstone.handling.mode` rewrites it. */
const DELETED = '__deleted';

function enveloped(op: unknown, { position, before, after }: Omit<Change, 'operation'>): Change | Unreadable {
  const operation = op === undefined ? OPERATIONS.get(after ? 'u' : 'd') : OPERATIONS.get(op);
  if (!operation) {
    const shown = typeof op === 'string' && /^\w{1,20}$/.test(op) ? ` "${op}"` : '';
    return new Unreadable(`its operation${shown} is none of Debezium's ${[...OPERATIONS.keys()].join(', ')}`);
  }
  if (operation !== 'write' && operation !== 'snapshot') return { operation, position, before };
  return after ? { operation, position, before, after } : new Unreadable(`its operation "${op}" has no row in "after"`);
}

function flattened(deleted: unknown, row: RowWriter): Change {
  return deleted === true || deleted === 'true'
    ? { operation: 'delete', before: row }
    : { operation: 'write', after: row };
}

function optionalField(record: RecordType, ...names: string[]): FieldPath | undefined {
  let type: AvroType | undefined = record;
  for (const name of names) {
    const field: AvroType | undefined =
      type?.type === 'record' ? type.fields.find((field) => field.name === name)?.type : undefined;
    type = field && withoutNull(field);
  }
  return type && { names, type };
}

/** Gives the type of the row within Debezium's envelope, or undefined if the record is no such envelope. */
export function debeziumRow(record: RecordType): RecordType | undefined {
  const row = optionalField(record, 'after')?.type;
  return row?.type === 'record' && optionalField(record, 'before') && optionalField(record, 'op') ? row : undefined;
}

/** Makes the function that reads a text, a whole number or a boolean. It gives undefined for anything else. */
function scalarReader(layout: RecordLayout, ...names: string[]): (body: Span) => unknown {
  const field = optionalField(layout.record, ...names);
  const find = field && layout.finder(field);
  return (body) => {
    const at = find?.(body);
    if (!at || !field) return undefined;
    if (field.type.type === 'string') return narrowToBytes(at).text();
    if (field.type.type === 'enum') return field.type.symbols[at.takeVarint()];
    if (field.type.type === 'boolean') return at.buffer[at.start] === 1;
    return field.type.type === 'long' ? at.takeVarint() : undefined;
  };
}

function avroRows(writer: RecordType, target: Schema): (body: Span) => Change | Unreadable {
  const convert = conversion(writer, target.type);
  const layout = new RecordLayout(writer);
  const deleted = scalarReader(layout, DELETED);
  return (body) => (layout.locate(body) ? flattened(deleted(body), (out) => convert(body, out)) : MALFORMED);
}

function avroEnvelopes(writer: RecordType, target: Schema): (body: Span) => Change | Unreadable {
  const layout = new RecordLayout(writer);
  const op = scalarReader(layout, 'op');
  // A message has a schema of its own, with no row.
  if (!debeziumRow(writer))
    return (body) => (layout.locate(body) && op(body) === 'm' ? { operation: 'message' } : NO_ENVELOPE);
  const lsn = scalarReader(layout, 'source', 'lsn');
  const timeMs = scalarReader(layout, 'source', 'ts_ms');
  const rowIn = (name: string): ((body: Span) => RowWriter | undefined) => {
    const field = findField(writer, name, writer.name);
    if (field.type.type !== 'record') return () => undefined;
    const slice = layout.slicer(field);
    const convert = conversion(field.type, target.type);
    return (body) => {
      const row = slice(body);
      return row ? (out) => convert(row, out) : undefined;
    };
  };
  const before = rowIn('before');
  const after = rowIn('after');
  return (body) => {
    if (!layout.locate(body)) return MALFORMED;
    const position = { lsn: Number(lsn(body)), timeMs: Number(timeMs(body)) };
    return enveloped(op(body), { position, before: before(body), after: after(body) });
  };
}

function avroChanges(registry: Registry, target: Schema, { envelope }: Encoding): ChangeReader {
  const readers = new BySchema(registry, ({ type }) => (envelope ? avroEnvelopes : avroRows)(type, target));
  const body = new Span();
  return {
    read(value) {
      const read = readers.get(schemaIdOf(value));
      if (read === undefined) return 'needs-schema';
      return read instanceof Unreadable ? read : read(bodyOf(value, body));
    },
    load: (value) => readers.load(schemaIdOf(value)),
  };
}

function jsonChanges(target: Schema, { envelope }: Encoding): ChangeReader {
  const write = connectJsonWriter(target, { isDebezium: envelope !== undefined });
  const fieldNames = envelope ? [] : target.type.fields.map(({ name }) => name);
  const read: ChangeReader['read'] = (value) => {
    const json = parseConnectJson(value, fieldNames);
    if (json instanceof Unreadable) return json;
    const { payload, schema } = json;
    if (payload === null) return TOMBSTONE;
    if (!envelope) return flattened(isMapping(payload) && payload[DELETED], (out) => write(json, out));
    if (!isMapping(payload) || !('op' in payload || 'after' in payload)) return NO_ENVELOPE;
    const rowIn = (name: string): RowWriter | undefined =>
      payload[name] ? (out) => write({ payload: payload[name], schema: schemaOfField(schema, name) }, out) : undefined;
    const source = isMapping(payload.source) ? payload.source : {};
    const position = { lsn: Number(source.lsn ?? NaN), timeMs: Number(source.ts_ms ?? NaN) };
    return enveloped(payload.op, { position, before: rowIn('before'), after: rowIn('after') });
  };
  return { read, load: async () => undefined };
}

export function changeReader(registry: Registry, target: Schema, encoding: Encoding): ChangeReader {
  return encoding.format === 'json' ? jsonChanges(target, encoding) : avroChanges(registry, target, encoding);
}

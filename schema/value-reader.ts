// Reads a topic's values, in Avro or JSON and with or without Debezium's envelope, as the Avro bytes of one schema.
import { type ByteWriter, Span } from '../base/bytes.ts';
import { bodyOf, schemaIdOf } from './frame.ts';
import { jsonReader, Mismatch, parseJsonExactly } from './from-json.ts';
import { RecordLayout } from './layout.ts';
import { hasSameFields, type Projection, projection } from './projection.ts';
import { BySchema, MALFORMED, type Registry, Unreadable } from './registry.ts';
import { Schema } from './schema.ts';
import { findField, type RecordType } from './types.ts';

export const FORMATS = ['avro', 'json'] as const;
export type Format = (typeof FORMATS)[number];

/** `deleted` means that the value is a Debezium envelope with no row in `after`. */
export type ReadOutcome = 'read' | 'deleted' | 'needs-schema' | Unreadable;

export interface ValueReader {
  /** Appends the record. One that needs no change is copied unchecked, so the caller must `locate` the result. */
  read(value: Span | null, out: ByteWriter): ReadOutcome;
  /** Fetches the schema that `read` needs. */
  load(value: Span | null): Promise<unknown>;
}

export interface Encoding {
  readonly format: Format;
  readonly envelope?: 'debezium';
}

export const NOT_JSON = new Unreadable('it is not JSON in UTF-8');

/** Gives the schema of the row within Debezium's envelope, or undefined if the record is no such envelope. */
export function debeziumRow(record: RecordType): Schema | undefined {
  const names = record.fields.map(({ name }) => name);
  if (!['before', 'after', 'op'].every((name) => names.includes(name))) return undefined;
  return Schema.of(findField(record, 'after', record.name).type);
}

function compileAvro(
  writer: Schema,
  target: Schema,
  { envelope }: Encoding,
): (body: Span, out: ByteWriter) => ReadOutcome {
  const checked = (project: Projection) => (body: Span, out: ByteWriter) => (project(body, out) ? 'read' : MALFORMED);
  const row = envelope && debeziumRow(writer.type);
  if (envelope && !row) return () => new Unreadable("it is not in Debezium's envelope");
  if (!row && !hasSameFields(writer, target)) return checked(projection(writer, target));
  if (!row) {
    return (body, out) => {
      out.span(body);
      return 'read';
    };
  }
  const layout = new RecordLayout(writer.type);
  const findAfter = layout.slicer(findField(writer.type, 'after', ''));
  const project = checked(projection(row, target));
  return (body, out) => {
    if (!layout.locate(body)) return MALFORMED;
    const after = findAfter(body);
    return after ? project(after, out) : 'deleted';
  };
}

function avroReader(registry: Registry, target: Schema, encoding: Encoding): ValueReader {
  const readers = new BySchema(registry, (writer) => compileAvro(writer, target, encoding));
  const body = new Span();
  return {
    read(value, out) {
      const read = readers.get(schemaIdOf(value));
      if (read === undefined) return 'needs-schema';
      return read instanceof Unreadable ? read : read(bodyOf(value!, body), out);
    },
    load: (value) => readers.load(schemaIdOf(value)),
  };
}

/** Kafka Connect puts a payload beside its schema, unless `schemas.enable` is false. */
function payloadOf(json: unknown): unknown {
  const keys = Object.keys(json ?? {});
  return keys.length === 2 && keys.includes('schema') && keys.includes('payload')
    ? (json as { payload: unknown }).payload
    : json;
}

export function jsonValueReader(target: Schema, envelope?: Encoding['envelope']): ValueReader {
  const decoder = new TextDecoder('utf-8', { fatal: true });
  const check = jsonReader(target.type, 'ignore');
  const read: ValueReader['read'] = (value, out) => {
    let json: unknown;
    try {
      json = payloadOf(parseJsonExactly(decoder.decode(value?.view())));
    } catch {
      return NOT_JSON;
    }
    if (envelope) json = json === null ? null : (json as { after?: unknown }).after;
    if (envelope && json === null) return 'deleted';
    try {
      target.encode(check(json), out);
      return 'read';
    } catch (error) {
      if (!(error instanceof Mismatch)) throw error;
      return new Unreadable(`${error.path.length > 0 ? `its field ${error.path.join('.')}` : 'it'} ${error.message}`);
    }
  };
  return { read, load: async () => undefined };
}

export function valueReader(registry: Registry, target: Schema, encoding: Encoding = { format: 'avro' }): ValueReader {
  return encoding.format === 'json'
    ? jsonValueReader(target, encoding.envelope)
    : avroReader(registry, target, encoding);
}

/** Reads a value and fetches its schema if need be. It awaits for each record, so it is not for a hot loop. */
export async function readValue(
  reader: ValueReader,
  value: Span | null,
  out: ByteWriter,
): Promise<Exclude<ReadOutcome, 'needs-schema'>> {
  for (;;) {
    const outcome = reader.read(value, out);
    if (outcome !== 'needs-schema') return outcome;
    await reader.load(value);
  }
}

// Reads a stream's values, in Avro or JSON, as the Avro bytes of one schema.
import { type ByteWriter, Span } from '../base/bytes.ts';
import { connectJsonWriter, parseConnectJson } from './debezium/connect-json.ts';
import { bodyOf, schemaIdOf } from './frame.ts';
import { timestampFormatOf } from './instants.ts';
import { type Conversion, conversion, hasSameFields } from './projection.ts';
import { BySchema, type Registry, Unreadable } from './registry.ts';
import type { Schema } from './schema.ts';
import { type AvroType, childrenOf, type FieldPath, type RecordType } from './types.ts';

export { NOT_JSON } from './debezium/connect-json.ts';

export const FORMATS = ['avro', 'json'] as const;
export type Format = (typeof FORMATS)[number];

export type ReadOutcome = 'read' | 'needs-schema' | Unreadable;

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

interface StreamEncoding {
  readonly format: Format;
  readonly time?: FieldPath;
}

function withMillisAt(type: AvroType, names: readonly string[]): AvroType {
  if (type.type === 'union') return { ...type, branches: type.branches.map((branch) => withMillisAt(branch, names)) };
  if (type.type !== 'record') return type.type === 'long' ? { ...type, logicalType: 'timestamp-millis' } : type;
  const fields = type.fields.map((field) =>
    field.name === names[0] ? { ...field, type: withMillisAt(field.type, names.slice(1)) } : field,
  );
  return { ...type, fields };
}

/** A stream's time that is a plain long counts milliseconds, so a writer's time in another unit must be converted. */
function meantType({ type }: Schema, time: FieldPath | undefined): RecordType {
  return time && time.type.logicalType === undefined ? (withMillisAt(type, time.names) as RecordType) : type;
}

function hasFinerTimes(type: AvroType): boolean {
  return (timestampFormatOf(type)?.digits ?? 0) > 3 || childrenOf(type).some(hasFinerTimes);
}

function compileAvro(writer: Schema, target: Schema, time: FieldPath | undefined): Conversion {
  if (!hasSameFields(writer, target))
    return conversion(writer.type, hasFinerTimes(writer.type) ? meantType(target, time) : target.type);
  return (body, out) => {
    out.span(body);
    return 'read';
  };
}

function avroReader(registry: Registry, target: Schema, time: FieldPath | undefined): ValueReader {
  const readers = new BySchema(registry, (writer) => compileAvro(writer, target, time));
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

export function jsonValueReader(target: Schema, time?: FieldPath): ValueReader {
  const write = connectJsonWriter(target, { meant: meantType(target, time) });
  const fieldNames = target.type.fields.map(({ name }) => name);
  const read: ValueReader['read'] = (value, out) => {
    const json = parseConnectJson(value, fieldNames);
    return json instanceof Unreadable ? json : write(json, out);
  };
  return { read, load: async () => undefined };
}

export function valueReader(registry: Registry, target: Schema, stream?: StreamEncoding): ValueReader {
  return stream?.format === 'json' ? jsonValueReader(target, stream.time) : avroReader(registry, target, stream?.time);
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

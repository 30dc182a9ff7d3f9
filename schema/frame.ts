// The Confluent wire format: a zero byte, the schema's id in four bytes, then the Avro record.
import type { ByteWriter, Span } from '../base/bytes.ts';

export const FRAME_BYTES = 5;
export const EVENT_BYTES_MAX = 2 ** 20;
export const NOT_FRAMED = -1;

export function schemaIdOf(value: Span | null): number {
  if (value === null || value.length < FRAME_BYTES || value.buffer[value.start] !== 0) return NOT_FRAMED;
  return value.words().getUint32(value.start + 1);
}

export function startFrame(out: ByteWriter, schemaId: number): ByteWriter {
  return out.clear().byte(0).int32(schemaId);
}

export function setSchemaId(value: Span, schemaId: number): Span {
  value.words().setUint32(value.start + 1, schemaId);
  return value;
}

export function bodyOf(value: Span, into: Span): Span {
  return into.point(value.buffer, value.start + FRAME_BYTES, value.end);
}

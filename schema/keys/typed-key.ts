// Converts between the parts of a key and values as people type them, in a command or a URL.
import { ByteWriter, Span } from '../../base/bytes.ts';
import type { KeyPart } from '../../coordination/cuts.ts';
import { formatTimestamp, parseTimestamp, timestampFormatOf } from '../instants.ts';
import type { Json } from '../to-json.ts';
import { findField, type RecordType } from '../types.ts';
import { keyWriter } from './key-text.ts';

/** Respells a value as a key spells it. What cannot be a value of the column stays as it is, and matches no row. */
export function typedKeyPart(row: RecordType, { field, kind }: KeyPart, typed: string): string {
  const clock = timestampFormatOf(findField(row, field, row.name).type);
  const micros = clock && parseTimestamp(typed.trim(), { ...clock, digits: 6 });
  if (typeof micros === 'bigint') return formatTimestamp(micros, { ...clock!, digits: 6 });
  const out = new ByteWriter();
  keyWriter({ type: 'string' }, field, kind)(new ByteWriter().sized(Span.of(typed)), out);
  return out.text();
}

/** Turns one part of a key into the JSON of its field. `jsonReader` takes every key type but boolean as text. */
export function jsonOfKeyPart(row: RecordType, field: string, text: string | null): Json {
  return text !== null && findField(row, field, row.name).type.type === 'boolean' ? text === 'true' : text;
}

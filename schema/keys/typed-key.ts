// Between a key's text and a value as people type it.
import { ByteWriter, Span } from '../../base/bytes.ts';
import type { KeyPart } from '../../coordination/cuts.ts';
import { clockOf, formatTimestamp, parseTimestamp } from '../instants.ts';
import type { Json } from '../to-json.ts';
import { findField, type RecordType } from '../types.ts';
import { keyWriter } from './key-text.ts';

/** One part of a key in its one spelling. What cannot be a value of the column stays as it is, and matches no row. */
export function typedKeyPart(row: RecordType, { field, kind }: KeyPart, typed: string): string {
  const clock = clockOf(findField(row, field, row.name).type);
  const micros = clock && parseTimestamp(typed.trim(), { ...clock, digits: 6 });
  if (typeof micros === 'bigint') return formatTimestamp(micros, { ...clock!, digits: 6 });
  const out = new ByteWriter();
  keyWriter({ type: 'string' }, field, kind)(new ByteWriter().sized(Span.of(typed)), out);
  return out.text();
}

/** The JSON that a row's field takes for one part of its key. Only a boolean cannot be given as its text. */
export function jsonOfKeyPart(row: RecordType, field: string, text: string | null): Json {
  return text !== null && findField(row, field, row.name).type.type === 'boolean' ? text === 'true' : text;
}

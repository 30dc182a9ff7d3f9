// Encodes the text that Postgres prints for a value as Avro. Snapshots and the stream both use it, so they agree.
import { type ByteWriter, Span } from '../../base/bytes.ts';
import { DAY_MS } from '../../base/time.ts';
import { daysOf, INT_MAX, INT_MIN, LONG_MAX, LONG_MIN } from '../../schema/instants.ts';
import type { PostgresType } from '../../schema/postgres-type.ts';
import type { AvroType } from '../../schema/types.ts';

/** Throws a RangeError for a value that Avro cannot hold. */
export type Encode = (source: Span, start: number, end: number, out: ByteWriter) => void;

export interface ColumnType {
  readonly avro: AvroType;
  readonly encode: Encode;
  /** Turns a key's text back into one that Postgres reads. Only types where the two differ have it. */
  readonly fromKey?: (text: string) => string;
}

const MINUS = 0x2d;
const POINT = 0x2e;
const PLUS = 0x2b;
const EXACT_DIGITS = 15;

function digitsAt(text: Buffer, start: number, end: number): number {
  let value = 0;
  for (let at = start; at < end; at++) value = value * 10 + text[at]! - 0x30;
  return value;
}

const integer: Encode = ({ buffer: text }, start, end, out) => {
  if (end - start > EXACT_DIGITS) out.bigVarint(BigInt(text.toString('latin1', start, end)));
  else out.varint(text[start] === MINUS ? -digitsAt(text, start + 1, end) : digitsAt(text, start, end));
};

const string: Encode = (source, start, end, out) => {
  out.varint(end - start).range(source, start, end);
};

/** The one `real` whose text lies so near the middle of two that going through a double gives the wrong one. */
const MISREAD_REAL = { text: 7.038531e-26, value: 7.0385307e-26 };

function float(sizeBytes: 4 | 8): Encode {
  return ({ buffer: text }, start, end, out) => {
    const value = Number(text.toString('latin1', start, end));
    const at = out.reserve(sizeBytes);
    if (sizeBytes === 8) out.buffer.writeDoubleLE(value, at);
    else if (Math.abs(value) === MISREAD_REAL.text) out.buffer.writeFloatLE(Math.sign(value) * MISREAD_REAL.value, at);
    else out.buffer.writeFloatLE(value, at);
  };
}

const bytes: Encode = ({ buffer: text }, start, end, out) => {
  const value = Buffer.from(text.toString('latin1', start + 2, end), 'hex');
  out.sized(Span.of(value));
};

const INSTANT = /^(\d+)-(\d\d)-(\d\d)(?: (\d\d):(\d\d):(\d\d)(?:\.(\d+))?(?:\+00)?)?( BC)?$/;

/** Gives undefined for `infinity` and `-infinity`. */
function parseInstant(text: string): { days: number; micros: number } | undefined {
  const match = INSTANT.exec(text);
  if (text === 'infinity' || text === '-infinity') return undefined;
  if (!match) throw new RangeError('Postgres has not printed it in the ISO style and in UTC');
  const [year = 0, month = 0, day = 0, hours = 0, minutes = 0, seconds = 0] = match
    .slice(1, 7)
    .map((part) => Number(part ?? 0));
  const micros = ((hours * 60 + minutes) * 60 + seconds) * 1e6 + Number((match[7] ?? '').padEnd(6, '0'));
  return { days: daysOf(match[8] ? 1 - year : year, month, day)!, micros };
}

const date: Encode = ({ buffer: text }, start, end, out) => {
  out.varint(parseInstant(text.toString('latin1', start, end))?.days ?? (text[start] === MINUS ? INT_MIN : INT_MAX));
};

const anyTimestamp: Encode = ({ buffer: text }, start, end, out) => {
  const instant = parseInstant(text.toString('latin1', start, end));
  const infinity = text[start] === MINUS ? LONG_MIN : LONG_MAX;
  const micros = instant ? BigInt(instant.days) * BigInt(DAY_MS * 1000) + BigInt(instant.micros) : infinity;
  if (instant && micros >= LONG_MAX) throw new RangeError('it is later than the year 294246');
  out.bigVarint(micros);
};

/** Reads `2026-01-31 09:30:00.25+00` in place, for the years whose microseconds are exact as a number. */
const timestamp: Encode = (source, start, end, out) => {
  const text = source.buffer;
  const year = digitsAt(text, start, start + 4);
  const isCommon = year > 1700 && year < 2250 && text[start + 4] === MINUS && text[end - 1]! <= 0x39;
  if (!isCommon) return anyTimestamp(source, start, end, out);
  const pair = (at: number): number => digitsAt(text, start + at, start + at + 2);
  const ms = Date.UTC(year, pair(5) - 1, pair(8), pair(11), pair(14), pair(17));
  const fractionEnd = text[end - 3] === PLUS ? end - 3 : end;
  const hasFraction = fractionEnd > start + 19 && text[start + 19] === POINT;
  const micros = hasFraction ? digitsAt(text, start + 20, fractionEnd) * 10 ** (start + 26 - fractionEnd) : 0;
  out.varint(ms * 1000 + micros);
};

/** ISO 8601 has a year 0 and signed years, where Postgres counts BC. */
function instantFromKey(text: string): string {
  const [, year, rest] = /^([+-]\d+|0000)(-.*)$/.exec(text) ?? [];
  if (year === undefined) return text;
  return Number(year) > 0 ? `${Number(year)}${rest}` : `${String(1 - Number(year)).padStart(4, '0')}${rest} BC`;
}

function instantType(type: 'int' | 'long', logicalType: string, encode: Encode): ColumnType {
  return { avro: { type, logicalType }, encode, fromKey: instantFromKey };
}

const boolean: Encode = ({ buffer: text }, start, _, out) => out.byte(text[start] === 0x74 ? 1 : 0);
const INT: ColumnType = { avro: { type: 'int' }, encode: integer };
export const TEXT: ColumnType = { avro: { type: 'string' }, encode: string };

export function textOf(postgres: PostgresType): ColumnType {
  return { avro: { type: 'string', postgres }, encode: string };
}

/** The types that do not stay text, by their names in pg_catalog. */
export const BUILT_IN_TYPES: ReadonlyMap<string, ColumnType> = new Map<string, ColumnType>([
  ['bool', { avro: { type: 'boolean' }, encode: boolean }],
  [
    'bytea',
    { avro: { type: 'bytes' }, encode: bytes, fromKey: (text) => `\\x${Buffer.from(text, 'base64').toString('hex')}` },
  ],
  ['int2', INT],
  ['int4', INT],
  ['int8', { avro: { type: 'long' }, encode: integer }],
  ['float4', { avro: { type: 'float' }, encode: float(4) }],
  ['float8', { avro: { type: 'double' }, encode: float(8) }],
  ['date', instantType('int', 'date', date)],
  ['timestamp', instantType('long', 'local-timestamp-micros', timestamp)],
  ['timestamptz', instantType('long', 'timestamp-micros', timestamp)],
  ['uuid', { avro: { type: 'string', logicalType: 'uuid' }, encode: string }],
]);

// The types that SQL computes with, whose values are numbers, bigints, Decimals and booleans, and also uuid and bytea.
import type { Decimal } from '../../schema/decimal.ts';
import { fail } from '../../schema/incomputable.ts';
import { orderedBytes } from '../../schema/keys/ordered-bytes.ts';
import { narrowToBytes } from '../../schema/layout.ts';
import { comparerOf } from '../compare.ts';
import { DAY_MICROS } from '../time-units.ts';
import { type DataType, fromAvro, type Order, type SqlType, TO_AVRO, type Value, type Values } from '../values.ts';
import { comparedMicros, intervalText } from './interval.ts';
import { doubleText, numericKey, parseFloating, parseInteger, parseNumeric, realText } from './numbers.ts';
import { TEXT_ORDER } from './strings.ts';
import { dateText, parseDay, parseTime, timestampText } from './times.ts';

function basic<Type extends SqlType>(
  sql: Type,
  parse: (text: string) => Value | undefined,
  print: (value: Values[Type]) => string = String,
  key?: (value: Values[Type]) => string,
): DataType {
  const [avro, write] = TO_AVRO[sql] ?? [];
  const order: Order = {
    compare: comparerOf(sql),
    key: (key as Order['key'] | undefined) ?? String,
    bytes: (value) => orderedBytes(value!),
    hasOneSpelling: key === undefined,
  };
  const read = avro ? fromAvro(avro)[1] : () => true;
  return { name: sql, sql, avro, read, write, parse, print: print as DataType['print'], order };
}

function parseBoolean(text: string): boolean | undefined {
  if (/^\s*(t|tr|tru|true|y|ye|yes|on|1)\s*$/i.test(text)) return true;
  return /^\s*(f|fa|fal|fals|false|n|no|of|off|0)\s*$/i.test(text) ? false : undefined;
}

function parseUuid(text: string): string | undefined {
  const bare = text.replace(/^\{(.*)\}$/, '$1');
  if (!/^([\da-f]{4}-?){7}[\da-f]{4}$/i.test(bare)) return undefined;
  return bare
    .replaceAll('-', '')
    .replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-')
    .toLowerCase();
}

function differenceText(micros: bigint): string {
  return intervalText({ months: 0n, days: micros / DAY_MICROS, micros: micros % DAY_MICROS });
}

function parseBytea(text: string): string | undefined {
  if (text.startsWith('\\x'))
    return /^(\s*[\da-f]{2})*\s*$/i.test(text.slice(2)) ? text.replace(/\s/g, '').toLowerCase() : undefined;
  const escapes = /\\(\\|[0-3][0-7]{2})/g;
  if (text.replace(escapes, '').includes('\\')) return undefined;
  const bytes = Buffer.from(text)
    .toString('latin1')
    .replace(escapes, (_, code) => (code === '\\' ? code : String.fromCharCode(Number.parseInt(code, 8))));
  return `\\x${Buffer.from(bytes, 'latin1').toString('hex')}`;
}

const INTERVAL = { name: 'interval' };
const NUMERIC = { name: 'numeric' };
const text: DataType = { ...basic('text', String), order: TEXT_ORDER };

/** The type of a value of which only its SqlType is known. */
export const BASIC_TYPES: Readonly<Record<SqlType, DataType>> = {
  integer: basic('integer', (given) => parseInteger(given, 32)),
  bigint: basic('bigint', (given) => parseInteger(given, 64)),
  numeric: {
    ...basic('numeric', parseNumeric, String, numericKey),
    postgres: NUMERIC,
    avro: { type: 'string', postgres: NUMERIC },
    read: (at): Decimal => parseNumeric(narrowToBytes(at).text()) ?? fail('a text is not a valid numeric'),
  },
  'double precision': basic('double precision', parseFloating, doubleText, String),
  text,
  unknown: { ...text, name: 'unknown', sql: 'unknown' },
  uuid: basic('uuid', parseUuid),
  boolean: { ...basic('boolean', parseBoolean, (value) => (value ? 't' : 'f')), toText: String },
  timestamptz: basic(
    'timestamptz',
    (given) => parseTime(given, true),
    (micros) => timestampText(micros, '+00'),
  ),
  timestamp: basic(
    'timestamp',
    (given) => parseTime(given, false),
    (micros) => timestampText(micros, ''),
  ),
  date: basic('date', parseDay, dateText),
  interval: {
    ...basic('interval', comparedMicros, differenceText),
    postgres: INTERVAL,
    avro: { type: 'string', postgres: INTERVAL },
    read: (at) => comparedMicros(narrowToBytes(at).text()) ?? fail('a text is not a valid interval'),
    write: (micros, out) => TO_AVRO.text![1](differenceText(micros as bigint), out),
  },
  opaque: { name: 'a record, an array or a map', sql: 'opaque', read: () => true, print: String },
};

export const SMALLINT: DataType = {
  ...BASIC_TYPES.integer,
  name: 'smallint',
  postgres: { name: 'int2' },
  avro: { type: 'int', postgres: { name: 'int2' } },
  parse: (given) => parseInteger(given, 16),
};

/** A computed `real` is written as a double, because outputs that are already stored have that encoding. */
export const REAL: DataType = {
  ...BASIC_TYPES['double precision'],
  name: 'real',
  postgres: { name: 'float4' },
  avro: { type: 'double', postgres: { name: 'float4' } },
  parse: (given) => parseFloating(given, Math.fround),
  print: (value) => realText(value as number),
};

/** A value is its text in hex, which sorts as the bytes do. */
export const BYTEA: DataType = {
  name: 'bytea',
  sql: 'opaque',
  avro: { type: 'bytes' },
  read: (at) => `\\x${narrowToBytes(at).text('hex')}`,
  write: (value, out) => {
    const bytes = Buffer.from((value as string).slice(2), 'hex');
    const at = out.varint(bytes.length).reserve(bytes.length);
    bytes.copy(out.buffer, at);
  },
  parse: parseBytea,
  print: String,
  order: TEXT_ORDER,
};

// Converts a value from one type to another, as a cast does in a session whose time zone is UTC.
import { Decimal } from '../../schema/decimal.ts';
import { fail } from '../../schema/incomputable.ts';
import { type DataType, inRange, type SqlType, type Value, type Values } from '../values.ts';
import { arrayText, elementsOf } from './arrays.ts';
import { BASIC_TYPES } from './basic.ts';
import { commonType, isString } from './common.ts';
import { comparedMicros } from './interval.ts';
import { readJsonb } from './jsonb.ts';
import { parseFloating } from './numbers.ts';
import { isInfiniteTime, timeOfDayText, toComparableMidnight, toDay, toMidnight } from './times.ts';

/** The value must not be null. It throws Incomputable for one that the other type cannot hold. */
export type Convert = (value: Value) => Value;

/** As in Postgres, a half is rounded to the even neighbour. */
export function roundDouble(value: number): number {
  return Math.abs(value % 1) === 0.5 ? 2 * Math.round(value / 2) : Math.round(value);
}

export const same: Convert = (value) => value;
const finite = (value: number): number => (Number.isFinite(value) ? value : fail('a number is NaN or infinite'));

function whole(value: Decimal): bigint {
  finite(value.nonFinite ?? 0);
  return value.rounded().unscaled;
}

function toDecimal(value: number, digits: number): Decimal {
  if (!Number.isFinite(value)) return Decimal.ofNonFinite(value);
  return Decimal.parse(String(Number(value.toPrecision(digits))))!;
}

export function toSmallint(value: Value): Value {
  return value === BigInt.asIntN(16, value as bigint) ? value : fail('smallint out of range');
}

export function toReal(value: Value): Value {
  const real = Math.fround(value as number);
  const isLost = (real === 0 && value !== 0) || (!Number.isFinite(real) && Number.isFinite(value));
  return isLost ? fail('real out of range') : real;
}

type Casts = { [From in SqlType]?: Partial<Record<SqlType, (value: Values[From]) => Value>> };

const FROM_INTEGER: Casts['bigint'] = {
  integer: (value) => inRange('integer', value),
  bigint: same,
  numeric: (value) => new Decimal(value),
  'double precision': Number,
};

const CASTS: Casts = {
  integer: { ...FROM_INTEGER, integer: same, boolean: (value) => value !== 0n },
  bigint: FROM_INTEGER,
  numeric: {
    integer: (value) => inRange('integer', whole(value)),
    bigint: (value) => inRange('bigint', whole(value)),
    'double precision': (value) => parseFloating(String(value)) ?? fail('double precision out of range'),
  },
  'double precision': {
    integer: (value) => inRange('integer', BigInt(roundDouble(finite(value)))),
    bigint: (value) => inRange('bigint', BigInt(roundDouble(finite(value)))),
    numeric: (value) => toDecimal(value, 15),
    'double precision': same,
  },
  boolean: { integer: BigInt },
  timestamptz: { timestamp: same, date: toDay },
  timestamp: { timestamptz: same, date: toDay },
  date: { timestamp: toMidnight, timestamptz: toMidnight },
};

/** Postgres has these casts beside those between types that it can compare. Each goes through the value's text. */
const THROUGH_TEXT: Readonly<Record<string, readonly string[]>> = {
  json: ['jsonb'],
  jsonb: ['json'],
  integer: ['money'],
  bigint: ['money'],
  numeric: ['money'],
  macaddr: ['macaddr8'],
};

function throughText(from: DataType, to: DataType): Convert | undefined {
  const { parse } = to;
  const keepsPadding = from.name === 'char' && to.name === 'char';
  const print = isString(to) && !keepsPadding ? (from.toText ?? from.print) : from.print;
  return parse && ((value) => parse(print(value)) ?? fail(`a text is not a valid ${to.name}`));
}

const JSON_SCALARS: readonly SqlType[] = ['boolean', 'integer', 'bigint', 'numeric', 'double precision'];

function jsonScalarConverter(to: DataType): Convert {
  const fromNumber = to.sql === 'boolean' ? undefined : converter(BASIC_TYPES.numeric, to);
  return (text) => {
    const value = readJsonb(text as string);
    if (fromNumber) return value instanceof Decimal ? fromNumber(value) : fail('a JSON value is not a number');
    return typeof value === 'boolean' ? value : fail('a JSON value is not true or false');
  };
}

function arrayConverter(from: DataType, to: DataType): Convert | undefined {
  if (from.name === to.name) return same;
  const convert = converter(from, to);
  if (!convert || !from.parse) return undefined;
  return (text) => {
    const array = elementsOf(text as string, from);
    return arrayText({ ...array, items: array.items.map((item) => (item === null ? null : convert(item))) }, to);
  };
}

/** Gives undefined where there is no such cast. */
export function converter(from: DataType, to: DataType): Convert | undefined {
  if (from.sql === 'opaque' && !from.postgres && !from.avro) return undefined;
  if (from.name === to.name && from.sql === to.sql) return same;
  if (from.element && to.element) return arrayConverter(from.element, to.element);
  if (from.name === 'interval' && to.sql === 'interval')
    return (value) => comparedMicros(value as string) ?? fail('a text is not a valid interval');
  if (from.sql === 'interval' && to.name === 'interval') return (value) => from.print(value);
  if ((from.sql === 'timestamp' || from.sql === 'timestamptz') && to.name === 'time')
    return (value) => (isInfiniteTime(value as bigint) ? null : timeOfDayText(value as bigint));
  if (from.name === 'jsonb' && JSON_SCALARS.includes(to.sql)) return jsonScalarConverter(to);
  if (from.name === 'real' && to.sql === 'numeric') return (value) => toDecimal(value as number, 6);
  if (from.name === 'money' && to.sql === 'numeric')
    return (value) => Decimal.parse(String(value).replace(/[$,]/g, ''))!;
  if (from.name === 'oid' && to.name === 'integer') return (value) => BigInt.asIntN(32, BigInt(value as string));
  const convert = CASTS[from.sql]?.[to.sql] as Convert | undefined;
  if (convert && to.name === 'smallint') return (value) => toSmallint(convert(value));
  if (convert && to.name === 'real') return (value) => toReal(convert(value));
  if (convert) return convert;
  const exists = isString(from) || isString(to) || THROUGH_TEXT[from.name]?.includes(to.name);
  return exists || commonType(from, to) ? throughText(from, to) : undefined;
}

/** Like `converter`, for a value that is only compared in the type that `commonType` gave. */
export function comparingConverter(from: DataType, to: DataType): Convert | undefined {
  const isDateAsTime = from.sql === 'date' && (to.sql === 'timestamp' || to.sql === 'timestamptz');
  return isDateAsTime ? (days) => toComparableMidnight(days as bigint) : converter(from, to);
}

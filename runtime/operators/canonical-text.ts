// Equal values can have several spellings, as 1.5 and 1.50 do. A group's key holds the one that stands for them all.
// Keys are stored, so these spellings must stay.

import { Decimal } from '../../schema/decimal.ts';
import { fail } from '../../schema/incomputable.ts';
import type { PostgresType } from '../../schema/postgres-type.ts';
import { DAY_MICROS } from '../../sql/time-units.ts';
import { intervalText, parseIntervalParts } from '../../sql/types/interval.ts';
import { type Jsonb, jsonbText, parseJsonb } from '../../sql/types/jsonb.ts';
import { numericKey, parseNumeric } from '../../sql/types/numbers.ts';
import type { DataType, Value } from '../../sql/values.ts';

const MONTH_MICROS = 30n * DAY_MICROS;

function canonicalInterval(text: string): string {
  if (text.endsWith('infinity')) return text;
  const { months, days, micros } = parseIntervalParts(text) ?? fail('a text is not a valid interval');
  const length = months * MONTH_MICROS + days * DAY_MICROS + micros;
  return intervalText({
    months: length / MONTH_MICROS,
    days: (length % MONTH_MICROS) / DAY_MICROS,
    micros: length % DAY_MICROS,
  });
}

function withShortNumbers(value: Jsonb): Jsonb {
  if (value instanceof Decimal) return parseNumeric(numericKey(value))!;
  if (value instanceof Map) return new Map([...value].map(([key, item]) => [key, withShortNumbers(item)]));
  return Array.isArray(value) ? value.map(withShortNumbers) : value;
}

function canonicalJsonb(text: string): string {
  const value = parseJsonb(text);
  return value === undefined ? fail('a text is not valid JSON') : jsonbText(withShortNumbers(value));
}

/** Postgres pads every value of a `char(8)` or a `numeric(8, 2)` alike, so such a column has one spelling of each. */
export function hasFixedSpelling(column: PostgresType | undefined): boolean {
  if (!column || column.kind) return false;
  return (
    (column.name === 'bpchar' && column.length !== undefined) ||
    (column.name === 'numeric' && column.scale !== undefined)
  );
}

function isRange({ postgres }: DataType): boolean {
  return postgres?.kind === 'range' || postgres?.kind === 'multirange';
}

/** The `key` of an array's or a range's order need not be a spelling of the value. */
export function hasCanonicalText(type: DataType): boolean {
  if (!type.order || type.element) return false;
  return type.order.hasOneSpelling || !isRange(type) || type.postgres!.element!.name === 'numeric';
}

/** The type must pass `hasCanonicalText`. With a `column` that has a fixed spelling, it gives that one. */
export function canonicalText(type: DataType, column?: PostgresType): (value: Value) => string {
  const { key } = type.order!;
  if (column && hasFixedSpelling(column)) return (value) => padded(key(value), column);
  if (type.postgres?.kind === 'enum') return key;
  if (isRange(type) && !type.order!.hasOneSpelling)
    return (value) => type.print(value).replace(/\d+\.\d+/g, (bound) => numericKey(parseNumeric(bound)!));
  if (type.name === 'interval') return (value) => canonicalInterval(type.print(value));
  if (type.name === 'jsonb') return (value) => canonicalJsonb(type.print(value));
  return key;
}

function padded(text: string, { length, scale = 0 }: PostgresType): string {
  if (length !== undefined) return text + ' '.repeat(Math.max(0, length - [...text].length));
  const [whole, fraction = ''] = text.split('.');
  return scale > 0 && /\d/.test(text) ? `${whole}.${fraction.padEnd(scale, '0')}` : text;
}

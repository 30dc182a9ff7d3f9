// The order of the values of each SQL type.
import type { Decimal } from '../schema/decimal.ts';
import { compareText } from './text.ts';
import type { SqlType, Value } from './values.ts';

/** Gives a negative number if `a` comes first, and zero if the two are equal. Neither may be null. */
export type Compare = (a: Value, b: Value) => number;

/** Orders by JavaScript's own operators, which also compare a bigint with a number exactly. */
export const compareNatively: Compare = (a, b) => {
  if (a! < b!) return -1;
  return a! > b! ? 1 : 0;
};

/** As in Postgres, NaN equals itself and is above every other number. */
const compareDoubles: Compare = (a, b) =>
  Number.isNaN(a) || Number.isNaN(b) ? Number(Number.isNaN(a)) - Number(Number.isNaN(b)) : compareNatively(a, b);

const COMPARERS: Partial<Record<SqlType, Compare>> = {
  numeric: (a, b) => (a as Decimal).compare(b as Decimal),
  text: (a, b) => compareText(a as string, b as string),
  'double precision': compareDoubles,
};

export function comparerOf(type: SqlType): Compare {
  return COMPARERS[type] ?? compareNatively;
}

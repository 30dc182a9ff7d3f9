// Intervals as people write them beside now(). A month has no fixed length, so months are kept apart.

import { fail } from '../schema/incomputable.ts';
import { floorDivide } from '../schema/instants.ts';
import { DAY_MICROS, UNIT_MICROS } from './casts.ts';

export interface Duration {
  readonly months: number;
  readonly micros: number;
}

const MONTHS_MAX = 120_000;
const micros = (unit: string): Duration => ({ months: 0, micros: Number(UNIT_MICROS[unit]) });
const UNITS: readonly (readonly [RegExp, Duration])[] = [
  [/^(ms|msecs?|milliseconds?)$/, micros('millisecond')],
  [/^(s|secs?|seconds?)$/, micros('second')],
  [/^(m|mins?|minutes?)$/, micros('minute')],
  [/^(h|hrs?|hours?)$/, micros('hour')],
  [/^(d|days?)$/, micros('day')],
  [/^(w|weeks?)$/, micros('week')],
  [/^(mons?|months?)$/, { months: 1, micros: 0 }],
  [/^(y|yrs?|years?)$/, { months: 12, micros: 0 }],
];

export function times({ months, micros }: Duration, factor: number): Duration {
  return { months: months * factor, micros: micros * factor };
}

export function plus(a: Duration, b: Duration): Duration {
  return { months: a.months + b.months, micros: a.micros + b.micros };
}

export function parseDuration(text: string): Duration | undefined {
  let sum: Duration | undefined;
  for (const [, count, word = ''] of text.toLowerCase().matchAll(/([+-]?\d{1,15}(?:\.\d{1,9})?) {0,9}([a-z]+)|\S/g)) {
    const [, unit] = UNITS.find(([spellings]) => spellings.test(word)) ?? [];
    if (!unit) return undefined;
    sum = plus(sum ?? { months: 0, micros: 0 }, times(unit, Number(count)));
  }
  return sum;
}

/** In UTC. A day that the month does not have becomes its last. */
export function addDuration(timeMicros: bigint, { months, micros }: Duration): bigint {
  if (!Number.isInteger(months)) fail('an interval has a fraction of a month');
  const days = floorDivide(timeMicros, DAY_MICROS);
  const date = new Date(Number((days * DAY_MICROS) / 1000n));
  if (Number.isNaN(date.getTime()) || Math.abs(months) > MONTHS_MAX || !(Math.abs(micros) < 2 ** 59))
    fail('a time is out of range');
  const day = date.getUTCDate();
  date.setUTCMonth(date.getUTCMonth() + months + 1, 0);
  const dayMs = date.setUTCDate(Math.min(day, date.getUTCDate()));
  if (Number.isNaN(dayMs)) fail('a time is out of range');
  return BigInt(dayMs) * 1000n + (timeMicros - days * DAY_MICROS) + BigInt(Math.round(micros));
}

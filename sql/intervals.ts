// Reads intervals such as '1 month 2 days 30 min', and adds them to times.
import { fail } from '../schema/incomputable.ts';
import { floorDivide } from '../schema/instants.ts';
import { DAY_MICROS, isFixedUnit, microsIn, type TimeUnit, UNIT_MONTHS } from './time-units.ts';

/** A month has no fixed length, so months are counted apart. Both numbers may have a fraction until they are added. */
export interface Interval {
  readonly months: number;
  readonly micros: number;
}

/** One number of an interval's text with its unit. The number stays text, so that it loses no digit. */
interface Quantity {
  readonly count: string;
  readonly unit: TimeUnit;
}

const MONTHS_MAX = 120_000;
const MICROS_MAX = 2 ** 59;
/** A double holds any whole number of this many digits exactly. */
const EXACT_DIGITS_MAX = 15;

const SPELLINGS: readonly (readonly [TimeUnit, RegExp])[] = [
  ['millisecond', /^(ms|msecs?|milliseconds?)$/],
  ['second', /^(s|secs?|seconds?)$/],
  ['minute', /^(m|mins?|minutes?)$/],
  ['hour', /^(h|hrs?|hours?)$/],
  ['day', /^(d|days?)$/],
  ['week', /^(w|weeks?)$/],
  ['month', /^(mons?|months?)$/],
  ['year', /^(y|yrs?|years?)$/],
];
/** Any other character matches the last branch, which has no unit and so ends the reading. */
const QUANTITY = /([+-]?\d+(?:\.\d{1,9})?)\s*([a-z]+)|\S/g;

function quantitiesIn(text: string): Quantity[] | undefined {
  const quantities: Quantity[] = [];
  for (const [, count = '', spelling = ''] of text.toLowerCase().matchAll(QUANTITY)) {
    const [unit] = SPELLINGS.find(([, pattern]) => pattern.test(spelling)) ?? [];
    if (!unit) return undefined;
    quantities.push({ count, unit });
  }
  return quantities.length > 0 ? quantities : undefined;
}

function intervalOf(unit: TimeUnit): Interval {
  return isFixedUnit(unit) ? { months: 0, micros: Number(microsIn(unit)) } : { months: UNIT_MONTHS[unit], micros: 0 };
}

export function parseInterval(text: string): Interval | undefined {
  const quantities = quantitiesIn(text);
  if (!quantities || quantities.some(({ count }) => count.replace(/[+-]|\..*/g, '').length > EXACT_DIGITS_MAX))
    return undefined;
  return quantities.map(({ count, unit }) => scaleInterval(intervalOf(unit), Number(count))).reduce(sumOfIntervals);
}

export function scaleInterval({ months, micros }: Interval, factor: number): Interval {
  return { months: months * factor, micros: micros * factor };
}

export function sumOfIntervals(a: Interval, b: Interval): Interval {
  return { months: a.months + b.months, micros: a.micros + b.micros };
}

/** Adds the months first, in UTC. A day that the new month does not have becomes that month's last day. */
export function addInterval(timeMicros: bigint, { months, micros }: Interval): bigint {
  if (!Number.isInteger(months)) fail('an interval has a fraction of a month');
  const midnightMicros = floorDivide(timeMicros, DAY_MICROS) * DAY_MICROS;
  const date = new Date(Number(midnightMicros / 1000n));
  if (Number.isNaN(date.getTime()) || Math.abs(months) > MONTHS_MAX || !(Math.abs(micros) < MICROS_MAX))
    fail('a time is out of range');
  const day = date.getUTCDate();
  // Day 0 of a month is the last day of the month before it.
  date.setUTCMonth(date.getUTCMonth() + months + 1, 0);
  const newMidnightMs = date.setUTCDate(Math.min(day, date.getUTCDate()));
  if (Number.isNaN(newMidnightMs)) fail('a time is out of range');
  return BigInt(newMidnightMs) * 1000n + (timeMicros - midnightMicros) + BigInt(Math.round(micros));
}

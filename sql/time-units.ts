// The units that intervals and date_trunc share.
import { DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS, WEEK_MS } from '../base/time.ts';

/** These units always have the same length in UTC. */
export const UNIT_MS = {
  millisecond: 1,
  second: SECOND_MS,
  minute: MINUTE_MS,
  hour: HOUR_MS,
  day: DAY_MS,
  week: WEEK_MS,
} as const;

/** The length of these units depends on the date. */
export const UNIT_MONTHS = { month: 1, quarter: 3, year: 12 } as const;

export type FixedUnit = keyof typeof UNIT_MS;
export type TimeUnit = FixedUnit | keyof typeof UNIT_MONTHS;

export const FIXED_UNITS = Object.keys(UNIT_MS) as readonly FixedUnit[];
export const TIME_UNITS = [...FIXED_UNITS, ...Object.keys(UNIT_MONTHS)] as readonly TimeUnit[];

export function isFixedUnit(unit: TimeUnit): unit is FixedUnit {
  return unit in UNIT_MS;
}

export function microsIn(unit: FixedUnit): bigint {
  return BigInt(UNIT_MS[unit]) * 1000n;
}

export const DAY_MICROS = microsIn('day');

// Finds where the hour, day or month of a time begins. Joins, queries and histograms all truncate here.
import { DAY_MS } from '../base/time.ts';
import { floorDivide } from '../schema/instants.ts';
import { CYCLE_MICROS } from './calendar.ts';
import { isFixedUnit, type TimeUnit, UNIT_MONTHS, UNIT_MS } from './time-units.ts';
import { zoneOffsets } from './time-zones.ts';

/** Queries and histograms put a time into a bucket only within the years 0 to 9999. */
export const CALENDAR_MICROS = { gte: -62_167_219_200_000_000n, lt: 253_402_300_800_000_000n };

/** A week starts on Monday, and 1970 began on a Thursday. */
const FIRST_MONDAY_MS = 4 * DAY_MS;

function floorTo(value: number, step: number): number {
  return Math.floor(value / step) * step;
}

/** Truncates on a clock that has no zone. It gives NaN for the month of a time that a Date cannot hold. */
function truncateMs(ms: number, unit: TimeUnit): number {
  if (unit === 'week') return floorTo(ms - FIRST_MONDAY_MS, UNIT_MS.week) + FIRST_MONDAY_MS;
  if (isFixedUnit(unit)) return floorTo(ms, UNIT_MS[unit]);
  const date = new Date(floorTo(ms, DAY_MS));
  return date.setUTCMonth(floorTo(date.getUTCMonth(), UNIT_MONTHS[unit]), 1);
}

/** Truncates a timestamp of any year in UTC. */
export function truncateInUtc(micros: bigint, unit: TimeUnit): bigint {
  // A Date cannot hold every timestamp. Weekdays and months repeat with the cycle, so whole cycles are added back later.
  const wholeCycles = micros - (micros % CYCLE_MICROS);
  return wholeCycles + BigInt(truncateMs(Number(floorDivide(micros - wholeCycles, 1000n)), unit)) * 1000n;
}

/**
 * Makes the function that gives the start of a time's bucket, both in milliseconds. Where a zone's clocks go back and
 * show midnight twice, search engines start the day at the first `midnight`, and Postgres at the last.
 */
export function bucketStarts(unit: TimeUnit, timeZone: string, midnight: 'first' | 'last'): (ms: number) => number {
  if (timeZone === 'UTC') return (ms) => truncateMs(ms, unit);
  const offsetAt = zoneOffsets(timeZone);
  const isShorterThanDay = isFixedUnit(unit) && UNIT_MS[unit] < DAY_MS;
  return (ms) => {
    const offset = offsetAt(ms);
    const localStart = truncateMs(ms + offset, unit);
    if (isShorterThanDay) return localStart - offset;
    // The offset may change near that midnight. Where the clocks skip midnight, the day starts as they skip.
    const offsetBefore = offsetAt(localStart - DAY_MS);
    const offsetAfter = offsetAt(localStart + DAY_MS);
    const prefersAfter = midnight === 'last' || offsetAt(localStart - offsetBefore) !== offsetBefore;
    const startsAfterChange = prefersAfter && offsetAt(localStart - offsetAfter) === offsetAfter;
    return localStart - (startsAfterChange ? offsetAfter : offsetBefore);
  };
}

/** Makes the function that truncates a timestamp in a zone, as Postgres does. It gives null outside CALENDAR_MICROS. */
export function truncatorInZone(unit: TimeUnit, timeZone: string): (micros: bigint) => bigint | null {
  const startOf = bucketStarts(unit, timeZone, 'last');
  return (micros) => {
    if (micros < CALENDAR_MICROS.gte || micros >= CALENDAR_MICROS.lt) return null;
    return BigInt(startOf(Number(floorDivide(micros, 1000n)))) * 1000n;
  };
}

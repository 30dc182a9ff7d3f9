// Where the hours, days and months of a time zone begin.
import { DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS } from '../base/time.ts';
import type { Interval } from './backend.ts';

/** A histogram covers the years 0 to 9999. */
export const CALENDAR_MICROS = { gte: -62_167_219_200_000_000n, lt: 253_402_300_800_000_000n };

const MONTHS: Partial<Record<Interval, number>> = { month: 1, quarter: 3, year: 12 };

function floorTo(ms: number, stepMs: number): number {
  return Math.floor(ms / stepMs) * stepMs;
}

/** On a clock with no zone. A week starts on Monday. */
function truncate(ms: number, interval: Interval): number {
  if (interval === 'minute' || interval === 'hour') return floorTo(ms, interval === 'hour' ? HOUR_MS : MINUTE_MS);
  const date = new Date(floorTo(ms, DAY_MS));
  const months = MONTHS[interval];
  if (months) return date.setUTCMonth(floorTo(date.getUTCMonth(), months), 1);
  return date.getTime() - (interval === 'week' ? (date.getUTCDay() + 6) % 7 : 0) * DAY_MS;
}

/** Makes the function that gives the start of a time's bucket. */
export function bucketStarts(interval: Interval, timeZone: string): (ms: number) => number {
  if (timeZone === 'UTC') return (ms) => truncate(ms, interval);
  const format = new Intl.DateTimeFormat('en', { timeZone, timeZoneName: 'longOffset' });
  const offsets = new Map<number, number>();
  const askOffset = (ms: number): number => {
    const [, sign, hours = 0, minutes = 0, seconds = 0] =
      /([+-])(\d\d):(\d\d)(?::(\d\d))?$/.exec(format.format(ms)) ?? [];
    return (sign === '-' ? -1 : 1) * ((Number(hours) * 60 + Number(minutes)) * 60 + Number(seconds)) * SECOND_MS;
  };
  const offsetOfDay = (dayMs: number): number => offsets.get(dayMs) ?? offsets.set(dayMs, askOffset(dayMs)).get(dayMs)!;
  // Asking is slow, and most days have one offset.
  const offsetAt = (ms: number): number => {
    const dayMs = floorTo(ms, DAY_MS);
    return offsetOfDay(dayMs) === offsetOfDay(dayMs + DAY_MS) ? offsetOfDay(dayMs) : askOffset(ms);
  };
  return (ms) => {
    const offset = offsetAt(ms);
    const local = truncate(ms + offset, interval);
    if (interval === 'minute' || interval === 'hour') return local - offset;
    // Of two midnights the first counts, and where the clock skips midnight, the moment of the skip.
    const [before, after] = [offsetAt(local - DAY_MS), offsetAt(local + DAY_MS)];
    return local - (offsetAt(local - before) !== before && offsetAt(local - after) === after ? after : before);
  };
}

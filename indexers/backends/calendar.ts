// Where the hours, days and months of a time zone begin.
import { EvertError } from '../../base/errors.ts';
import { DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS } from '../../base/time.ts';
import { INTERVALS } from './backend.ts';

export const UNITS = ['second', ...INTERVALS] as const;
export type Unit = (typeof UNITS)[number];

/** A histogram covers the years 0 to 9999. */
export const CALENDAR_MICROS = { gte: -62_167_219_200_000_000n, lt: 253_402_300_800_000_000n };

const MONTHS: Partial<Record<Unit, number>> = { month: 1, quarter: 3, year: 12 };
const STEPS_MS: Partial<Record<Unit, number>> = { second: SECOND_MS, minute: MINUTE_MS, hour: HOUR_MS };
/** One is slow to make. By the zone's name in lower case. */
const formats = new Map<string, { readonly name: string; readonly format: Intl.DateTimeFormat }>();

function zoneOf(timeZone: string): NonNullable<ReturnType<typeof formats.get>> {
  const key = timeZone.toLowerCase();
  if (!formats.has(key)) {
    const format = new Intl.DateTimeFormat('en', { timeZone, timeZoneName: 'longOffset' });
    formats.set(key, { name: format.resolvedOptions().timeZone, format });
  }
  return formats.get(key)!;
}

/** Its usual spelling. */
export function zoneNamed(name: string): string {
  try {
    // Postgres reads the sign of a bare offset the other way round.
    if (/^[a-z]/i.test(name)) return zoneOf(name).name;
  } catch {
    // Refused below.
  }
  throw new EvertError('BAD_USAGE', `there is no time zone "${name}"`, 'Write it as Europe/Oslo.');
}

/** A span that no bucket's edge divides, for a store that can count by spans and knows no calendar. */
export function slotMsOf(unit: Unit, timeZone: string): number {
  return Math.min(STEPS_MS[unit] ?? DAY_MS, timeZone === 'UTC' ? DAY_MS : 15 * MINUTE_MS);
}

function floorTo(ms: number, stepMs: number): number {
  return Math.floor(ms / stepMs) * stepMs;
}

/** On a clock with no zone. A week starts on Monday. */
function truncate(ms: number, interval: Unit): number {
  if (STEPS_MS[interval]) return floorTo(ms, STEPS_MS[interval]);
  const date = new Date(floorTo(ms, DAY_MS));
  const months = MONTHS[interval];
  if (months) return date.setUTCMonth(floorTo(date.getUTCMonth(), months), 1);
  return date.getTime() - (interval === 'week' ? (date.getUTCDay() + 6) % 7 : 0) * DAY_MS;
}

/** Makes the function that gives the start of a time's bucket. Of two midnights engines take the first, and Postgres the last. */
export function bucketStarts(interval: Unit, timeZone: string, midnight: 'first' | 'last'): (ms: number) => number {
  if (timeZone === 'UTC') return (ms) => truncate(ms, interval);
  const { format } = zoneOf(timeZone);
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
    if (STEPS_MS[interval]) return local - offset;
    // Where the clock skips midnight, the moment of the skip counts.
    const [before, after] = [offsetAt(local - DAY_MS), offsetAt(local + DAY_MS)];
    const mayBeAfter = midnight === 'last' || offsetAt(local - before) !== before;
    return local - (mayBeAfter && offsetAt(local - after) === after ? after : before);
  };
}

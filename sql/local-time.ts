// Converts between instants and the clocks of a named zone, with Postgres's rules where the clocks change.
import { DAY_MS } from '../base/time.ts';
import { floorDivide } from '../schema/instants.ts';
import { CYCLE_MICROS } from './calendar.ts';
import { bucketStarts, truncateInUtc } from './date-trunc.ts';
import { DAY_MICROS, isFixedUnit, microsIn, type TimeUnit } from './time-units.ts';
import { zoneNamed, zoneOffsets } from './time-zones.ts';
import { unsupported } from './tree.ts';

const SHORT_ZONE_NAMES = /^(utc|uct|gmt|zulu|cuba|eire|iran)$/i;

/** Every time here is finite, and in microseconds. */
export interface LocalClock {
  toLocal(instant: bigint): bigint;
  /** A time that the clocks skip has the offset from before the change, and one that they repeat the one after it. */
  toInstant(local: bigint): bigint;
  truncate(instant: bigint, unit: TimeUnit): bigint;
}

/** Works as `zoneNamed` does, but refuses an abbreviation: to Postgres, BST is British and CET has no summer time. */
export function fullZoneNamed(name: string): string {
  if (/^[a-z]{1,4}$/i.test(name) && !SHORT_ZONE_NAMES.test(name))
    throw unsupported(`the abbreviation ${name} as a time zone`, 'Write the name of a zone, such as Europe/Oslo.');
  return zoneNamed(name);
}

export function localClock(timeZone: string): LocalClock {
  const offsetMsAt = zoneOffsets(fullZoneNamed(timeZone));
  const offsetAt = (micros: bigint): bigint => {
    // A Date cannot hold Postgres's last years, but a zone's last rule repeats as the calendar does.
    const near = micros > 3n * CYCLE_MICROS ? (micros % CYCLE_MICROS) + 2n * CYCLE_MICROS : micros;
    return BigInt(offsetMsAt(Number(floorDivide(near, 1000n)))) * 1000n;
  };
  const toInstant = (local: bigint): bigint => {
    const after = offsetAt(local + DAY_MICROS);
    return local - (offsetAt(local - after) === after ? after : offsetAt(local - DAY_MICROS));
  };
  return {
    toLocal: (instant) => instant + offsetAt(instant),
    toInstant,
    truncate: (instant, unit) => {
      const offset = offsetAt(instant);
      const start = truncateInUtc(instant + offset, unit);
      return isFixedUnit(unit) && microsIn(unit) < DAY_MICROS ? start - offset : toInstant(start);
    },
  };
}

const SHORTEST_DAYS = { day: 1, week: 7, month: 28, quarter: 90, year: 365 } as const;

export type CalendarUnit = keyof typeof SHORTEST_DAYS;

export interface Period {
  readonly startMs: number;
  /** This is the start of the next period. */
  readonly endMs: number;
}

/**
 * Makes the function that gives the local day, week or month around a time of the years 0 to 9999. The periods never
 * overlap, so where the clocks show midnight twice a day starts at the first, though `date_trunc` gives the second.
 */
export function localPeriods(unit: CalendarUnit, timeZone: string): (ms: number) => Period {
  const startOf = bucketStarts(unit, fullZoneNamed(timeZone), 'first');
  const periodFrom = (startMs: number): Period => {
    let laterMs = startMs + SHORTEST_DAYS[unit] * DAY_MS;
    while (startOf(laterMs) <= startMs) laterMs += DAY_MS / 2;
    return { startMs, endMs: startOf(laterMs) };
  };
  let last: Period = { startMs: 0, endMs: 0 };
  return (ms) => {
    if (ms >= last.startMs && ms < last.endMs) return last;
    last = periodFrom(startOf(ms));
    // Clocks that go back just after midnight show the day before once more.
    if (ms >= last.endMs) last = periodFrom(last.endMs);
    return last;
  };
}

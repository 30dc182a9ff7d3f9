// The fields of a date or a time in UTC, for any year that Postgres has.
import { DAY_MS } from '../base/time.ts';
import { daysOf, floorDivide } from '../schema/instants.ts';
import { DAY_MICROS } from './time-units.ts';

/** The calendar repeats every 400 years, which lets Date do the sums for years beyond its range. */
const CYCLE_DAYS = 146_097;
export const CYCLE_MICROS = BigInt(CYCLE_DAYS) * DAY_MICROS;

export const MONTH_NAMES =
  'January February March April May June July August September October November December'.split(' ');

export interface CivilTime {
  /** The year before 1 is 0 here, and 1 BC to Postgres. */
  readonly year: number;
  readonly month: number;
  readonly day: number;
  /** The days since 1970. */
  readonly days: number;
  readonly microsOfDay: number;
}

export function civilDay(days: number, microsOfDay = 0): CivilTime {
  const cycles = Math.floor(days / CYCLE_DAYS);
  const date = new Date((days - cycles * CYCLE_DAYS) * DAY_MS);
  const year = date.getUTCFullYear() + 400 * cycles;
  return { year, month: date.getUTCMonth() + 1, day: date.getUTCDate(), days, microsOfDay };
}

export function civilTime(micros: bigint): CivilTime {
  const days = floorDivide(micros, DAY_MICROS);
  return civilDay(Number(days), Number(micros - days * DAY_MICROS));
}

export function daysInMonth(year: number, month: number): number {
  return [31, 30, 29].find((day) => daysOf(year, month, day) !== undefined) ?? 28;
}

/** Monday is 1, and Sunday is 7. */
export function isoWeekday({ days }: CivilTime): number {
  return (((days % 7) + 10) % 7) + 1;
}

export function dayOfYear({ year, days }: CivilTime): number {
  return days - daysOf(year, 1, 1)! + 1;
}

/** An ISO week belongs to the year of its Thursday. */
export function isoWeek(time: CivilTime): { year: number; week: number } {
  const thursday = civilDay(time.days + 4 - isoWeekday(time));
  return { year: thursday.year, week: Math.ceil(dayOfYear(thursday) / 7) };
}

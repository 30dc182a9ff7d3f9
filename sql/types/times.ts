// Dates, timestamps and times of day, as Postgres reads and prints them in a session whose time zone is UTC.
import { EvertError } from '../../base/errors.ts';
import { fail } from '../../schema/incomputable.ts';
import {
  floorDivide,
  formatDate,
  INT_MAX,
  INT_MIN,
  LONG_MAX,
  LONG_MIN,
  parseDate,
  parseTimestamp,
} from '../../schema/instants.ts';
import { orderedBytes } from '../../schema/keys/ordered-bytes.ts';
import { MONTH_NAMES } from '../calendar.ts';
import { type LocalClock, localClock } from '../local-time.ts';
import { DAY_MICROS } from '../time-units.ts';
import { orderByBytes, type TextRules } from './held-as-text.ts';

const LAST_DATE = BigInt(INT_MAX);
const FIRST_DATE = BigInt(INT_MIN);
/** Postgres's calendar runs from 24 November 4714 BC to the end of the year 5874897. */
const FINITE_DAYS = { min: -2_440_588n, max: 2_145_042_905n };

export const isInfiniteTime = (micros: bigint): boolean => micros === LONG_MAX || micros === LONG_MIN;
export const isInfiniteDate = (days: bigint): boolean => days === LAST_DATE || days === FIRST_DATE;

export function finiteTime(micros: bigint): bigint {
  return micros >= FINITE_DAYS.min * DAY_MICROS && micros < LONG_MAX ? micros : fail('a time is out of range');
}

export function finiteDate(days: bigint): bigint {
  return days >= FINITE_DAYS.min && days <= FINITE_DAYS.max ? days : fail('a date is out of range');
}

export function addDays(date: bigint, days: bigint): bigint {
  return isInfiniteDate(date) ? date : finiteDate(date + days);
}

export function toDay(micros: bigint): bigint {
  if (isInfiniteTime(micros)) return micros > 0n ? LAST_DATE : FIRST_DATE;
  return floorDivide(micros, DAY_MICROS);
}

export function toMidnight(days: bigint): bigint {
  if (isInfiniteDate(days)) return days > 0n ? LONG_MAX : LONG_MIN;
  return finiteTime(days * DAY_MICROS);
}

/** A date too late for a timestamp can still be compared with one: it is after all but infinity. */
export function toComparableMidnight(days: bigint): bigint {
  return !isInfiniteDate(days) && days * DAY_MICROS >= LONG_MAX ? LONG_MAX - 1n : toMidnight(days);
}

const twoDigits = (value: bigint | number): string => String(value).padStart(2, '0');

function clockText(micros: bigint): string {
  const seconds = micros / 1_000_000n;
  const fraction = `.${String(micros % 1_000_000n).padStart(6, '0')}`.replace(/\.?0*$/, '');
  return [seconds / 3600n, (seconds / 60n) % 60n, seconds % 60n].map(twoDigits).join(':') + fraction;
}

/** `clock` stands between the day and the BC. */
export function dateText(days: bigint, clock = ''): string {
  if (isInfiniteDate(days)) return days > 0n ? 'infinity' : '-infinity';
  const iso = formatDate(Number(days));
  const year = Number(iso.slice(0, -6));
  return `${String(year > 0 ? year : 1 - year).padStart(4, '0')}${iso.slice(-6)}${clock}${year > 0 ? '' : ' BC'}`;
}

export function timestampText(micros: bigint, zone: '' | '+00'): string {
  const days = toDay(micros);
  return isInfiniteTime(micros) ? dateText(days) : dateText(days, ` ${clockText(micros - days * DAY_MICROS)}${zone}`);
}

/** Respells a date that starts as "March 1, 2026" or "1 Mar 2026" does. */
function withMonthAsNumber(text: string): string {
  const [whole, before, name = '', after, year] =
    /^(?:(\d\d?)[ -])?([a-z]{3,9})[ -](?:(\d\d?),? )?(\d{4})\b/i.exec(text) ?? [];
  const month = MONTH_NAMES.findIndex((each) =>
    [each, each.slice(0, 3)].some((form) => form.toLowerCase() === name.toLowerCase()),
  );
  return whole && month >= 0 && !before !== !after
    ? `${year}-${month + 1}-${before ?? after}${text.slice(whole.length)}`
    : text;
}

const clocks = new Map<string, LocalClock>();

function clockIfAny(zone: string): LocalClock | undefined {
  const key = zone.toLowerCase();
  try {
    if (!clocks.has(key)) clocks.set(key, localClock(zone));
  } catch (error) {
    if (!(error instanceof EvertError)) throw error;
  }
  return clocks.get(key);
}

/** Respells what Postgres reads and ISO 8601 does not have. */
function asIso(text: string): string {
  const trimmed = withMonthAsNumber(text.trim());
  if (/^epoch$/i.test(trimmed)) return '1970-01-01';
  const [, year, rest] = /^(\d{4})(-.*?) ?BC$/i.exec(trimmed) ?? [];
  if (year === undefined) return trimmed;
  return `-${String(Number(year) - 1).padStart(4, '0')}${rest}`;
}

/** As in Postgres, a type with no zone ignores the zone of a text. */
export function parseTime(text: string, hasZone: boolean): bigint | undefined {
  const [, local, zone] = (text.includes('/') && /^([^/]*\d) ([a-z]+\/[\w/+-]+)$/i.exec(text.trim())) || [];
  if (local && zone) {
    const clock = clockIfAny(zone);
    const micros = clock && parseTime(local, false);
    return hasZone && micros !== undefined ? clock!.toInstant(micros) : micros;
  }
  const iso = hasZone ? asIso(text) : asIso(text).replace(/(:\d\d(?:\.\d+)?) ?[+-]\d\d:?(\d\d)?$/, '$1');
  const readings = [true, false].map((local) => parseTimestamp(iso, { digits: 6, local }));
  const micros = readings.find((reading) => typeof reading === 'bigint');
  return micros === undefined || micros > LONG_MAX || micros < LONG_MIN ? undefined : micros;
}

export function parseDay(text: string): bigint | undefined {
  const days = parseDate(asIso(text));
  if (typeof days === 'number') return days > INT_MAX || days < INT_MIN ? undefined : BigInt(days);
  const micros = parseTime(text, false);
  return micros === undefined ? undefined : toDay(micros);
}

const CLOCK = /^(\d\d?):(\d\d?)(?::(\d\d?(?:\.\d+)?))? ?(am|pm)? ?(?:z|utc|([+-])(\d\d?)(?::?(\d\d))?(?::(\d\d))?)?$/i;

interface Clock {
  readonly micros: bigint;
  readonly secondsEast: number;
}

function parseClock(text: string): Clock | undefined {
  const match = CLOCK.exec(text.trim());
  if (!match) return undefined;
  const part = (index: number): number => Number(match[index] ?? 0);
  const half = match[4]?.toLowerCase();
  if (part(2) > 59 || part(3) > 60 || part(6) > 15 || (half && part(1) > 12)) return undefined;
  const hours = half ? (part(1) % 12) + (half === 'pm' ? 12 : 0) : part(1);
  const micros = BigInt((hours * 60 + part(2)) * 60e6 + Math.round(part(3) * 1e6));
  const secondsEast = (match[5] === '-' ? -1 : 1) * (part(6) * 3600 + part(7) * 60 + part(8));
  return micros > DAY_MICROS ? undefined : { micros, secondsEast };
}

export function clockMicros(time: string): bigint {
  return (parseClock(time) ?? fail('a text is not a valid time')).micros;
}

/** Gives the `time` that is so long after some midnight. */
export function timeOfDayText(micros: bigint): string {
  return clockText(micros - floorDivide(micros, DAY_MICROS) * DAY_MICROS);
}

function clockRules(hasZone: boolean): TextRules {
  const parse = (text: string): string | undefined => {
    const clock = parseClock(text);
    if (!clock) return undefined;
    const offset = clockText(BigInt(Math.abs(clock.secondsEast) * 1e6)).replace(/(:00)+$/, '');
    return clockText(clock.micros) + (hasZone ? `${clock.secondsEast < 0 ? '-' : '+'}${offset}` : '');
  };
  // Two times that are the same in UTC are still ordered by their zones.
  const bytes = (text: string): string => {
    const { micros, secondsEast } = parseClock(text) ?? fail('a text is not a valid time');
    return orderedBytes(micros - BigInt(secondsEast * 1e6)) + orderedBytes(BigInt(-secondsEast));
  };
  return { parse, order: orderByBytes(bytes, true) };
}

export const CLOCK_RULES: Readonly<Record<string, TextRules>> = { time: clockRules(false), timetz: clockRules(true) };

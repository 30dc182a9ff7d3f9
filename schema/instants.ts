// Avro's dates and timestamps as ISO 8601 text, exact to the last digit and for any year.
import { DAY_MS } from '../base/time.ts';
import type { AvroType } from './types.ts';

/** Says what a timestamp's long counts. */
export interface TimestampFormat {
  /** This is 3 for milliseconds, 6 for microseconds and 9 for nanoseconds. */
  readonly digits: number;
  /** A local timestamp has no time zone. */
  readonly local: boolean;
}

const DIGITS: Readonly<Record<string, number>> = { millis: 3, micros: 6, nanos: 9 };
const SECONDS_PER_DAY = 86_400n;
/** The calendar repeats every 400 years, which lets Date do the sums for years beyond its range. */
const CYCLE_DAYS = 146_097;

export const LONG_MAX = 2n ** 63n - 1n;
export const LONG_MIN = -(2n ** 63n);
export const INT_MAX = 2 ** 31 - 1;
export const INT_MIN = -(2 ** 31);

/** Gives undefined unless the type is a timestamp. */
export function timestampFormatOf(type: AvroType): TimestampFormat | undefined {
  const [, local, unit = ''] = /^(local-)?timestamp-(\w+)$/.exec(type.logicalType ?? '') ?? [];
  const digits = DIGITS[unit];
  return type.type === 'long' && digits ? { digits, local: local !== undefined } : undefined;
}

export function isDate(type: AvroType): boolean {
  return type.type === 'int' && type.logicalType === 'date';
}

export function floorDivide(value: bigint, by: bigint): bigint {
  return (value < 0n ? value - by + 1n : value) / by;
}

/** Gives the days since 1970, or undefined for a day that the calendar does not have. */
export function daysOf(year: number, month: number, day: number): number | undefined {
  const cycles = Math.floor((year - 2000) / 400);
  const date = new Date(Date.UTC(year - 400 * cycles, month - 1, day));
  if (date.getUTCMonth() !== month - 1 || date.getUTCDate() !== day) return undefined;
  return date.getTime() / DAY_MS + cycles * CYCLE_DAYS;
}

export function formatDate(days: number): string {
  if (days === INT_MAX || days === INT_MIN) return days > 0 ? 'Infinity' : '-Infinity';
  const cycles = Math.floor(days / CYCLE_DAYS);
  const iso = new Date((days - cycles * CYCLE_DAYS) * DAY_MS).toISOString();
  const year = Number(iso.slice(0, 4)) + 400 * cycles;
  const monthAndDay = iso.slice(4, 10);
  if (year >= 0 && year <= 9999) return `${String(year).padStart(4, '0')}${monthAndDay}`;
  return `${year < 0 ? '-' : '+'}${String(Math.abs(year)).padStart(6, '0')}${monthAndDay}`;
}

export function formatTimestamp(ticks: bigint, { digits, local }: TimestampFormat): string {
  if (ticks === LONG_MAX || ticks === LONG_MIN) return ticks > 0n ? 'Infinity' : '-Infinity';
  const perSecond = 10n ** BigInt(digits);
  const seconds = floorDivide(ticks, perSecond);
  const days = floorDivide(seconds, SECONDS_PER_DAY);
  const time = new Date(Number(seconds - days * SECONDS_PER_DAY) * 1000).toISOString().slice(11, 19);
  const fraction = String(ticks - seconds * perSecond).padStart(digits, '0');
  return `${formatDate(Number(days))}T${time}.${fraction}${local ? '' : 'Z'}`;
}

const DATE = String.raw`([+-]?\d{4,9})[-/](\d\d?)[-/](\d\d?)`;
const TIME = String.raw`(?:[T ](\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?)?`;
const ZONE = String.raw`\s*(Z|UTC|GMT|([+-])(\d\d):?(\d\d)?)?`;
const DATE_PATTERN = new RegExp(`^${DATE}$`);
const TIMESTAMP_PATTERN = new RegExp(`^${DATE}${TIME}${ZONE}$`, 'i');
const INFINITY_PATTERN = /^(-?)infinity$/i;

/** Returns the days, or what is wrong with the text. */
export function parseDate(text: string): number | string {
  const infinite = INFINITY_PATTERN.exec(text);
  if (infinite) return infinite[1] ? INT_MIN : INT_MAX;
  const [, year, month, day] = DATE_PATTERN.exec(text) ?? [];
  if (year === undefined) return 'is not a date with the year first, such as 2026-01-31';
  return daysOf(Number(year), Number(month), Number(day)) ?? 'is not a day of the calendar';
}

/** Returns the ticks, or what is wrong with the text. */
export function parseTimestamp(text: string, { digits, local }: TimestampFormat): bigint | string {
  const infinite = INFINITY_PATTERN.exec(text);
  if (infinite) return infinite[1] ? LONG_MIN : LONG_MAX;
  const match = TIMESTAMP_PATTERN.exec(text);
  if (!match) return 'is not a time with the year first, such as 2026-01-31T09:30:00Z';
  const part = (index: number): number => Number(match[index] ?? 0);
  const days = daysOf(part(1), part(2), part(3));
  if (days === undefined || part(4) > 23 || part(5) > 59 || part(6) > 59) return 'is not a time of the calendar';
  if (local && match[8]) return 'has a time zone, and the field is a local time';
  if (!local && !match[8]) return 'has no time zone, so it could mean several times: add Z or an offset such as +01:00';
  const fraction = (match[7] ?? '').replace(/0+$/, '');
  if (fraction.length > digits) return `has more than the ${digits} digits after the second that the field holds`;
  if (part(10) > 23 || part(11) > 59) return 'has an offset that no time zone has';
  const zoneSeconds = (match[9] === '-' ? -60 : 60) * (part(10) * 60 + part(11));
  const seconds = BigInt(days) * SECONDS_PER_DAY + BigInt(part(4) * 3600 + part(5) * 60 + part(6) - zoneSeconds);
  return seconds * 10n ** BigInt(digits) + BigInt(fraction.padEnd(digits, '0'));
}

/** Reads milliseconds since 1970, a date in UTC, or a time with its zone. Returns what is wrong with anything else. */
export function parseTimeMs(text: string): number | string {
  if (/^\d{1,15}$/.test(text)) return Number(text);
  const micros = parseTimestamp(DATE_PATTERN.test(text) ? `${text}Z` : text, { digits: 6, local: false });
  if (typeof micros === 'string') return micros;
  return micros >= 0n && micros < 8n * 10n ** 18n ? Number(micros / 1000n) : 'is before 1970, or too far ahead';
}

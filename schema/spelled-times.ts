// Dates and times as people and spreadsheets write them. Date.parse and the libraries for this guess where a text has
// several readings; here the stream's `locale` decides, or the text is refused.
import { DAY_MS } from '../base/time.ts';
import { daysOf, floorDivide, formatDate, parseTimestamp, type TimestampFormat } from './instants.ts';
import { refuse, unlessProblem } from './mismatch.ts';

export const DATE_ORDERS = ['DMY', 'MDY', 'YMD'] as const;
export type DateOrder = (typeof DATE_ORDERS)[number];

export interface TimeLocale {
  readonly dateOrder?: DateOrder;
  /** Gives how many milliseconds the clocks are ahead of UTC at a time, in the zone of times that name none. */
  readonly offsetAt?: (ms: number) => number;
}

interface Spelled {
  readonly days: number;
  /** The time of day as ISO 8601 writes it. */
  readonly clock: string;
  /** `Z`, an offset such as `+01:00`, or the empty text. */
  readonly zone: string;
}

const LENGTH_MAX = 120;
/** As in Postgres, a year of two digits is one of the hundred that start here. */
const SHORT_YEARS_START = 1970;
const MONTHS = 'january february march april may june july august september october november december'.split(' ');
/** The first is the weekday of 1 January 1970. */
const WEEKDAYS = 'thursday friday saturday sunday monday tuesday wednesday'.split(' ');

const COMPACT = /^((?:19|20)\d\d)(\d\d)(\d\d)(?:t(\d\d)(\d\d)(\d\d)|$)/;
/** JavaScript and Java both print a zone's name after the offset, which has said it all. */
const NAME_AFTER_OFFSET = /(?<=[+-]\d\d:?\d\d|\dz) ?(\([^()]*\)|\[[^[\]]*\])$/;
const CLOCK = /(?:^|[t :_]| at )(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?(?![\d:])(?: ?([ap])\.?m\b\.?)?/;
const ZONE = /^ ?(z|utc?|gmt)?(?: ?([+-])(\d\d?)(?::?(\d\d))?)?(?= |$)/;
const NOT_A_DAY = 'is not a day of the calendar';

/** Finds the name that a word of at least three letters starts. */
function indexOfName(names: readonly string[], word: string): number {
  return word.length < 3 ? -1 : names.findIndex((name) => name.startsWith(word));
}

/** Reads the three parts of a date in one order. Gives undefined if they are no day of the calendar in that order. */
function daysInOrder(parts: readonly string[], order: string): number | undefined {
  const [year = '', month = '', day = ''] = [...'YMD'].map((letter) => parts[order.indexOf(letter)]);
  if (!/^(\d\d){1,2}$/.test(year) || !/^\d\d?$/.test(day)) return undefined;
  const monthNumber = /^\d\d?$/.test(month) ? Number(month) : indexOfName(MONTHS, month) + 1;
  const fullYear =
    year.length === 4 ? Number(year) : SHORT_YEARS_START + ((Number(year) + 2000 - SHORT_YEARS_START) % 100);
  return daysOf(fullYear, monthNumber, Number(day));
}

function daysOfParts(parts: readonly string[], dateOrder: DateOrder | undefined): number {
  const hasFullYear = parts.some((part) => /^\d{4}$/.test(part));
  const hasMonthName = parts.some((part) => /^\D/.test(part));
  const isYearFirst = /^\d{4}$/.test(parts[0]!);
  // The stream's order holds even where only another would fit: 13/02/2026 shows that 01/02/2026 would be misread.
  const isInStreamOrder = !hasFullYear || !(hasMonthName || isYearFirst);
  if (dateOrder && isInStreamOrder) {
    // A month's name shows its own place, so 14-Mar-26 is in order wherever the year comes last.
    const orders = hasMonthName && dateOrder !== 'YMD' ? ['DMY', 'MDY'] : [dateOrder];
    const [days] = orders.flatMap((order) => daysInOrder(parts, order) ?? []);
    const fix = "Correct the value, or change the stream's locale.dateOrder.";
    return days ?? refuse(`${NOT_A_DAY} in the order ${dateOrder}`, fix);
  }
  const readings = new Set(DATE_ORDERS.flatMap((order) => daysInOrder(parts, order) ?? []));
  if (readings.size === 0) refuse(NOT_A_DAY);
  if (!hasFullYear)
    refuse(
      'has a year of two digits, so it could mean several days',
      "Write the year in full, or set the stream's locale.dateOrder to DMY, MDY or YMD.",
    );
  if (readings.size > 1)
    refuse(
      'could have the day or the month first',
      "Set the stream's locale.dateOrder to DMY or MDY, or write the year first, as in 2026-01-31.",
    );
  return [...readings][0]!;
}

/** Gives undefined if the text does not have the form of a date. */
function readDays(text: string, dateOrder: DateOrder | undefined): number | undefined {
  const parts = text
    .replace(/(?<=\d)(st|nd|rd|th)\b( of\b)?/, '')
    .replace(/^(\d\d?)([a-z]+)(\d+)/, '$1 $2 $3')
    .split(/[ ,./年月日-]+/)
    .filter(Boolean);
  const weekday = indexOfName(WEEKDAYS, parts[0] ?? '');
  if (weekday >= 0) parts.shift();
  const isPart = (part: string): boolean => /^\d{1,4}$/.test(part) || indexOfName(MONTHS, part) >= 0;
  if (parts.length !== 3 || !parts.every(isPart) || text.startsWith('-')) return undefined;
  const days = daysOfParts(parts, dateOrder);
  if (weekday >= 0 && (days - weekday) % 7 !== 0) refuse("has a weekday that is not its date's");
  return days;
}

function readClock([, hour, minute, second = '00', fraction = '0', half]: RegExpExecArray): string {
  if (half && (Number(hour) < 1 || Number(hour) > 12)) refuse('is not a time of the calendar');
  const hourOfDay = half ? (Number(hour) % 12) + (half === 'p' ? 12 : 0) : hour;
  return `${hourOfDay}:${minute}:${second}.${fraction}`;
}

function readZone([, utc, sign, hours = '', minutes = '00']: readonly (string | undefined)[]): string {
  if (!sign) return utc ? 'Z' : '';
  if (Number(hours) > 23 || Number(minutes) > 59) refuse('has an offset that no time zone has');
  return `${sign}${hours.padStart(2, '0')}:${minutes}`;
}

function readSpelled(given: string, dateOrder: DateOrder | undefined): Spelled | undefined {
  if (given.length > LENGTH_MAX) return undefined;
  const text = given
    .normalize('NFKC')
    .toLowerCase()
    .replace(/\s+/g, ' ')
    .replace(NAME_AFTER_OFFSET, '')
    .replace(COMPACT, (_, year, month, day, hour, minute, second) =>
      hour ? `${year}-${month}-${day} ${hour}:${minute}:${second}` : `${year}-${month}-${day}`,
    );
  const clock = CLOCK.exec(text);
  if (!clock) {
    const days = readDays(text, dateOrder);
    return days === undefined ? undefined : { days, clock: '0:00', zone: '' };
  }
  const afterClock = text.slice(clock.index + clock[0].length);
  const zone = ZONE.exec(afterClock) ?? [''];
  const rest = afterClock.slice(zone[0].length);
  // The year may follow the time, as `date` prints it.
  const days = readDays(`${text.slice(0, clock.index)} ${rest}`, dateOrder);
  if (days !== undefined) return { days, clock: readClock(clock), zone: readZone(zone) };
  if (/^ ?[a-z]{2,5}( \d{4})?$/.test(rest))
    refuse(
      'names its time zone by an abbreviation, which several zones may share',
      "Write an offset such as +01:00, or leave the zone out and set the stream's locale.timeZone.",
    );
  return undefined;
}

/** Gives the one offset with which the zone's clocks showed this time. */
function offsetOfLocal(localMs: number, offsetAt: (ms: number) => number): number {
  const nearby = new Set([offsetAt(localMs - DAY_MS), offsetAt(localMs + DAY_MS)]);
  const [offset, second] = [...nearby].filter((one) => offsetAt(localMs - one) === one);
  const fix = 'Write its offset, such as +01:00.';
  if (offset === undefined) refuse("is a time that the clocks skip in the stream's locale.timeZone", fix);
  if (second !== undefined) refuse("is a time that the clocks show twice in the stream's locale.timeZone", fix);
  return offset;
}

/** Gives the days since 1970, or throws a Mismatch. A spreadsheet may write midnight after a date. */
export function readSpelledDate(text: string, { dateOrder }: TimeLocale): number {
  const { days, clock } = readSpelled(text, dateOrder) ?? refuse('is not a date, such as 2026-01-31 or 31 Jan 2026');
  return /[1-9]/.test(clock) ? refuse('has a time of day, and the field is a date') : days;
}

/** Gives the ticks since 1970, or throws a Mismatch. A date alone stands for its midnight. */
export function readSpelledTimestamp(text: string, format: TimestampFormat, locale: TimeLocale): bigint {
  const { days, clock, zone } =
    readSpelled(text, locale.dateOrder) ?? refuse('is not a time, such as 2026-01-31T09:30:00Z');
  const iso = `${formatDate(days)}T${clock}${zone}`;
  if (zone || format.local) return unlessProblem(parseTimestamp(iso, format));
  const local = unlessProblem(parseTimestamp(iso, { ...format, local: true }));
  if (!locale.offsetAt)
    refuse(
      'has no time zone, so it could mean several times',
      "Add Z or an offset such as +01:00, or set the stream's locale.timeZone.",
    );
  const ticksPerMs = 10n ** BigInt(format.digits - 3);
  return local - BigInt(offsetOfLocal(Number(floorDivide(local, ticksPerMs)), locale.offsetAt)) * ticksPerMs;
}

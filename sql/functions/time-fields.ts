// `extract`, `date_part` and `date_trunc`, which take the name of a unit.
import { Decimal } from '../../schema/decimal.ts';
import { type CivilTime, civilTime, dayOfYear, isoWeek, isoWeekday } from '../calendar.ts';
import { truncateInUtc } from '../date-trunc.ts';
import { adviceAmong } from '../refusals.ts';
import { DAY_MICROS, TIME_UNITS, type TimeUnit } from '../time-units.ts';
import { unsupported } from '../tree.ts';
import type { IntervalParts } from '../types/interval.ts';
import { clockMicros, isInfiniteTime } from '../types/times.ts';
import { partsOf } from './intervals.ts';
import { type Overload, type Overloads, overload } from './overload.ts';

type Fields<Whole> = Readonly<Record<string, (whole: Whole) => Decimal>>;

const exact = (value: number | bigint): Decimal => new Decimal(BigInt(value));
/** Postgres has no year 0: the year before 1 is -1. */
const skippingZero = (count: number): Decimal => exact(count > 0 ? count : count - 1);

const CLOCK_FIELDS: Fields<bigint> = {
  hour: (micros) => exact(micros / 3_600_000_000n),
  minute: (micros) => exact((micros / 60_000_000n) % 60n),
  second: (micros) => new Decimal(micros % 60_000_000n, 6),
  millisecond: (micros) => new Decimal(micros % 60_000_000n, 3),
  microsecond: (micros) => exact(micros % 60_000_000n),
};

const DATE_FIELDS: Fields<CivilTime> = {
  year: ({ year }) => skippingZero(year),
  quarter: ({ month }) => exact(Math.ceil(month / 3)),
  month: ({ month }) => exact(month),
  day: ({ day }) => exact(day),
  doy: (time) => exact(dayOfYear(time)),
  dow: (time) => exact(isoWeekday(time) % 7),
  isodow: (time) => exact(isoWeekday(time)),
  week: (time) => exact(isoWeek(time).week),
  isoyear: (time) => skippingZero(isoWeek(time).year),
};

const INTERVAL_FIELDS: Fields<IntervalParts> = {
  year: ({ months }) => exact(months / 12n),
  month: ({ months }) => exact(months % 12n),
  day: ({ days }) => exact(days),
  // Here a year has 365.25 days, and any other month 30.
  epoch: ({ months, days, micros }) => {
    const quarterDays = (months / 12n) * 1461n + ((months % 12n) * 30n + days) * 4n;
    return new Decimal((quarterDays * DAY_MICROS) / 4n + micros, 6);
  },
};

/** A unit may be written in any letter case, and in the plural. */
export function unitOf(written: string): string {
  const lower = written.toLowerCase();
  return lower.endsWith('s') ? lower.slice(0, -1) : lower;
}

/** Makes the check that the first argument is a literal that names one of the units. */
export function unitCheck(what: string, units: readonly string[]): NonNullable<Overload['check']> {
  return ([unit]) => {
    if (typeof unit === 'string' && units.includes(unitOf(unit))) return;
    const given = unit === undefined ? 'a computed unit' : String(unit).toLowerCase();
    throw unsupported(`${what} of ${given}`, adviceAmong(given, units) ?? `Its units here are ${units.join(', ')}.`);
  };
}

function fieldOfTimestamp(unit: string, micros: bigint): Decimal | null {
  // As in Postgres, the fields that only grow are infinite too, and those that repeat are null.
  if (isInfiniteTime(micros))
    return ['epoch', 'year', 'isoyear'].includes(unit) ? Decimal.ofNonFinite(micros > 0n ? Infinity : -Infinity) : null;
  if (unit === 'epoch') return new Decimal(micros, 6);
  const time = civilTime(micros);
  return DATE_FIELDS[unit]?.(time) ?? CLOCK_FIELDS[unit]!(BigInt(time.microsOfDay));
}

function fieldOfInterval(unit: string, parts: IntervalParts): Decimal {
  return INTERVAL_FIELDS[unit]?.(parts) ?? CLOCK_FIELDS[unit]!(parts.micros);
}

function fieldOfDifference(unit: string, micros: bigint): Decimal {
  if (unit === 'epoch') return new Decimal(micros, 6);
  return fieldOfInterval(unit, { months: 0n, days: micros / DAY_MICROS, micros: micros % DAY_MICROS });
}

function extractions(name: string): Overload[] {
  const check = (fields: object): Overload['check'] =>
    unitCheck(name, [...new Set([...Object.keys(fields), ...Object.keys(CLOCK_FIELDS), 'epoch'])]);
  const ofTime = (unit: string, micros: bigint): Decimal => CLOCK_FIELDS[unit]?.(micros) ?? new Decimal(micros, 6);
  return [
    overload(['text', 'timestamptz'], 'numeric', (unit, at) => fieldOfTimestamp(unitOf(unit), at), check(DATE_FIELDS)),
    overload(
      ['text', 'difference'],
      'numeric',
      (unit, micros) => fieldOfDifference(unitOf(unit), micros),
      check(INTERVAL_FIELDS),
    ),
    overload(
      ['text', 'interval'],
      'numeric',
      (unit, text) => fieldOfInterval(unitOf(unit), partsOf(text)),
      check(INTERVAL_FIELDS),
    ),
    overload(['text', 'time'], 'numeric', (unit, text) => ofTime(unitOf(unit), clockMicros(text)), check({})),
  ];
}

function givingDouble({ takes, apply, check }: Overload): Overload {
  const asDouble = overload([], 'double precision', (...args) => {
    const field = apply(...args);
    return field === null ? null : Number(String(field));
  });
  return { ...asDouble, takes, check };
}

function truncate(unit: string, micros: bigint): bigint {
  return isInfiniteTime(micros) ? micros : truncateInUtc(micros, unitOf(unit) as TimeUnit);
}

export const TIME_FIELD_FUNCTIONS: Overloads = {
  extract: extractions('extract'),
  date_part: extractions('date_part').map(givingDouble),
  date_trunc: (['timestamp', 'timestamptz'] as const).map((type) =>
    overload(['text', type], type, truncate, unitCheck('date_trunc', TIME_UNITS)),
  ),
};

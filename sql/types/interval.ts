// Postgres's `interval`, which counts months, days and microseconds apart. Capture prints it in ISO 8601.
import { Decimal } from '../../schema/decimal.ts';
import { fail } from '../../schema/incomputable.ts';
import { orderedBytes } from '../../schema/keys/ordered-bytes.ts';
import { DAY_MICROS } from '../time-units.ts';
import { orderByBytes, type TextRules } from './held-as-text.ts';
import { numericKey } from './numbers.ts';

export interface IntervalParts {
  readonly months: bigint;
  readonly days: bigint;
  readonly micros: bigint;
}

const HOUR_MICROS = 3_600_000_000n;
const MINUTE_MICROS = 60_000_000n;
const INFINITY = /^[+-]?infinity$/;

const UNITS: readonly (readonly [RegExp, keyof IntervalParts, bigint])[] = [
  [/^(us|usecs?|microseconds?)$/, 'micros', 1n],
  [/^(ms|msecs?|milliseconds?)$/, 'micros', 1000n],
  [/^(s|secs?|seconds?|)$/, 'micros', 1_000_000n],
  [/^(m|mins?|minutes?)$/, 'micros', MINUTE_MICROS],
  [/^(h|hrs?|hours?)$/, 'micros', HOUR_MICROS],
  [/^(d|days?)$/, 'days', 1n],
  [/^(w|weeks?)$/, 'days', 7n],
  [/^(mons?|months?)$/, 'months', 1n],
  [/^(y|yrs?|years?)$/, 'months', 12n],
  [/^decades?$/, 'months', 120n],
  [/^(millenniums?|millennia)$/, 'months', 12_000n],
  [/^(century|centuries)$/, 'months', 1200n],
];

/** Respells ISO 8601 and a clock such as 04:05:06 as numbers with units. */
function asQuantities(text: string): string {
  const [, date, time = ''] = /^p([^t]*)(?:t(.*))?$/.exec(text) ?? [];
  if (date !== undefined) return `${date.replace('m', 'mon')} ${time}`;
  return text
    .replace(/^([+-]?)(\d+)-(\d|1[01])(?= |$)/, '$1$2y $1$3mon')
    .replace(/(?<=^| )([+-]?\d+) (?=[+-]?\d+:)/, '$1d ')
    .replace(/([+-]?)\b(\d+):([0-5]?\d)(?::([0-5]?\d(?:\.\d+)?))?/, (_, sign, hours, minutes, seconds = 0) => {
      return `${sign}${hours}h ${sign}${minutes}m ${sign}${seconds}s`;
    });
}

/** Gives undefined for a text that is not a finite interval. */
export function parseIntervalParts(text: string): IntervalParts | undefined {
  const lower = text.toLowerCase().replace('@', '').trim();
  const sign = lower.endsWith(' ago') ? -1n : 1n;
  const quantities = [...asQuantities(lower.replace(/ ago$/, '')).matchAll(/([+-]?[\d.]+)\s*([a-z]*)|\S/g)];
  const parts = { months: 0n, days: 0n, micros: 0n };
  for (const [at, [, count = '', spelling = '']] of quantities.entries()) {
    const [, part, size] = UNITS.find(([pattern]) => pattern.test(spelling)) ?? [];
    let rest = size && Decimal.parse(count)?.times(new Decimal(size * sign));
    if (!part || !rest || (spelling === '' && at < quantities.length - 1)) return undefined;
    // The fraction of a month goes to the days, and that of a day to the time. That of a year is rounded to months.
    if (part === 'months' && size !== 1n) rest = rest.rounded();
    const carry = (into: 'months' | 'days', amount: Decimal, factor: bigint): Decimal => {
      parts[into] += amount.unscaled / 10n ** BigInt(amount.scale);
      return amount.remainder(new Decimal(1n)).times(new Decimal(factor));
    };
    if (part === 'months') rest = carry('months', rest, 30n);
    if (part !== 'micros') rest = carry('days', rest, DAY_MICROS);
    parts.micros += rest.rounded().unscaled;
  }
  return quantities.length > 0 && isInRange(parts) ? parts : undefined;
}

export function isInRange({ months, days, micros }: IntervalParts): boolean {
  return (
    months === BigInt.asIntN(32, months) && days === BigInt.asIntN(32, days) && micros === BigInt.asIntN(64, micros)
  );
}

/** Gives 0 for a finite interval. */
export function infinitySign(text: string): bigint {
  if (text === 'infinity') return 1n;
  return text === '-infinity' ? -1n : 0n;
}

export function intervalText({ months, days, micros }: IntervalParts): string {
  const part = (count: bigint | string, unit: string): string => (String(count) === '0' ? '' : `${count}${unit}`);
  const seconds = numericKey(new Decimal(micros % MINUTE_MICROS, 6));
  const date = part(months / 12n, 'Y') + part(months % 12n, 'M') + part(days, 'D');
  const time = part(micros / HOUR_MICROS, 'H') + part((micros / MINUTE_MICROS) % 60n, 'M') + part(seconds, 'S');
  return date + time === '' ? 'PT0S' : `P${date}${time && `T${time}`}`;
}

/** Gives the microseconds by which an interval is compared with the difference of two timestamps. */
export function comparedMicros(text: string): bigint | undefined {
  if (infinitySign(text) !== 0n) return infinitySign(text) * 2n ** 100n;
  const parts = parseIntervalParts(text);
  return parts && (parts.months * 30n + parts.days) * DAY_MICROS + parts.micros;
}

/** Postgres compares intervals as if every month had 30 days. */
function intervalBytes(text: string): string {
  if (INFINITY.test(text)) return orderedBytes(Decimal.ofNonFinite(text[0] === '-' ? -Infinity : Infinity));
  const { months, days, micros } = parseIntervalParts(text) ?? fail('a text is not a valid interval');
  return orderedBytes(new Decimal((months * 30n + days) * DAY_MICROS + micros));
}

export const INTERVAL_RULES: TextRules = {
  parse: (text) => {
    const word = text.trim().toLowerCase();
    if (INFINITY.test(word)) return word.replace('+', '');
    const parts = parseIntervalParts(text);
    return parts && intervalText(parts);
  },
  order: orderByBytes(intervalBytes, false),
};

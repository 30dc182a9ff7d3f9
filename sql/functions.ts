// The functions and operators that give NULL for any NULL argument. The first form that fits is used.

import { Decimal } from '../schema/decimal.ts';
import { fail } from '../schema/incomputable.ts';
import { floorDivide } from '../schema/instants.ts';
import { roundDouble } from './casts.ts';
import { truncateInUtc } from './date-trunc.ts';
import * as text from './text.ts';
import { TIME_UNITS, type TimeUnit } from './time-units.ts';
import { inRange, type SqlType, type Value, type Values } from './values.ts';

export interface Form {
  readonly takes: readonly SqlType[];
  readonly gives: SqlType;
  readonly apply: (...args: Value[]) => Value;
}

function form<const Takes extends readonly SqlType[], Gives extends SqlType>(
  takes: Takes,
  gives: Gives,
  apply: (...args: { -readonly [At in keyof Takes]: Values[Takes[At]] }) => Values[Gives],
): Form {
  return { takes, gives, apply: apply as unknown as Form['apply'] };
}

const DOUBLE = 'double precision';
const INTEGERS = ['integer', 'bigint'] as const;
const TIMES = ['timestamp', 'timestamptz'] as const;
const TEXT_LENGTH_MAX = 2 ** 23;

function nonZero<Divisor extends bigint | number | Decimal>(divisor: Divisor): Divisor {
  return Number(divisor instanceof Decimal ? divisor.unscaled : divisor) === 0 ? fail('division by zero') : divisor;
}

function arithmetic(
  whole: (a: bigint, b: bigint) => bigint,
  exact: (a: Decimal, b: Decimal) => Decimal,
  floating?: (a: number, b: number) => number,
): Form[] {
  const bounded = (a: number, b: number): number => {
    const result = floating!(a, b);
    return Math.abs(result) === Infinity && Number.isFinite(a) && Number.isFinite(b)
      ? fail('a number overflows')
      : result;
  };
  return [
    ...INTEGERS.map((type) => form([type, type], type, (a, b) => inRange(type, whole(a, b)))),
    form(['numeric', 'numeric'], 'numeric', exact),
    ...(floating ? [form([DOUBLE, DOUBLE], DOUBLE, bounded)] : []),
  ];
}

function signed(keeps: (isNegative: boolean) => boolean): Form[] {
  return [
    ...INTEGERS.map((type) => form([type], type, (a) => inRange(type, keeps(a < 0n) ? a : -a))),
    form(['numeric'], 'numeric', (a) => (keeps(a.unscaled < 0n) ? a : a.negated())),
    form([DOUBLE], DOUBLE, (a) => (keeps(a < 0 || Object.is(a, -0)) ? a : -a)),
  ];
}

/** Postgres rounds a whole number as a double. */
function rounding(exact: (a: Decimal) => Decimal, floating: (a: number) => number): Form[] {
  return [form(['bigint'], DOUBLE, Number), form(['numeric'], 'numeric', exact), form([DOUBLE], DOUBLE, floating)];
}

function trimming(sides: 'start' | 'end' | 'both'): Form[] {
  return [
    form(['text'], 'text', (a) => text.trim(a, ' ', sides)),
    form(['text', 'text'], 'text', (a, b) => text.trim(a, b, sides)),
  ];
}

function dateOf(micros: bigint): Date {
  const date = new Date(Number(floorDivide(micros, 1000n)));
  return Number.isNaN(date.getTime()) ? fail('a time is out of range') : date;
}

const PARTS: Readonly<Record<string, (date: Date) => number>> = {
  year: (date) => date.getUTCFullYear(),
  month: (date) => date.getUTCMonth() + 1,
  day: (date) => date.getUTCDate(),
  dow: (date) => date.getUTCDay(),
  hour: (date) => date.getUTCHours(),
  minute: (date) => date.getUTCMinutes(),
};

function extract(unit: string, micros: bigint): Decimal {
  return unit === 'epoch' ? new Decimal(micros, 6) : new Decimal(BigInt(PARTS[unit]!(dateOf(micros))));
}

/** The functions whose first argument must be one of these words, in quotes. */
export const UNITS: ReadonlyMap<string, readonly string[]> = new Map<string, readonly string[]>([
  ['date_trunc', TIME_UNITS],
  ['extract', [...Object.keys(PARTS), 'epoch']],
]);

function replace(whole: string, from: string, to: string): string {
  const parts = from === '' ? [whole] : whole.split(from);
  return parts.length * to.length > TEXT_LENGTH_MAX ? fail('a text is too long') : parts.join(to);
}

const lower = (a: string): string => text.changeCase(a, 'toLowerCase');
const length = [form(['text'], 'integer', (a) => BigInt([...a].length))];
const substring = [
  form(['text', 'integer'], 'text', text.substring),
  form(['text', 'integer', 'integer'], 'text', text.substring),
];
const position = [form(['text', 'text'], 'integer', text.position)];
const ceiling = rounding((a) => a.negated().floor().negated(), Math.ceil);

export const FUNCTIONS: ReadonlyMap<string, readonly Form[]> = new Map(
  Object.entries({
    '+': [
      ...arithmetic(
        (a, b) => a + b,
        (a, b) => a.plus(b),
        (a, b) => a + b,
      ),
      ...signed(() => true),
      form(['date', 'integer'], 'date', (a, b) => inRange('integer', a + b)),
      ...TIMES.flatMap((type) => [
        form([type, 'interval'], type, (a, b) => a + b),
        form(['interval', type], type, (a, b) => a + b),
      ]),
    ],
    '-': [
      ...arithmetic(
        (a, b) => a - b,
        (a, b) => a.plus(b.negated()),
        (a, b) => a - b,
      ),
      ...signed(() => false),
      form(['date', 'date'], 'integer', (a, b) => inRange('integer', a - b)),
      form(['date', 'integer'], 'date', (a, b) => inRange('integer', a - b)),
      ...TIMES.flatMap((type) => [
        form([type, type], 'interval', (a, b) => a - b),
        form([type, 'interval'], type, (a, b) => a - b),
      ]),
    ],
    '*': arithmetic(
      (a, b) => a * b,
      (a, b) => a.times(b),
      (a, b) => a * b,
    ),
    '/': arithmetic(
      (a, b) => a / nonZero(b),
      (a, b) => a.over(nonZero(b)),
      (a, b) => (Number.isNaN(a) ? a : a / nonZero(b)),
    ),
    '%': arithmetic(
      (a, b) => a % nonZero(b),
      (a, b) => a.remainder(nonZero(b)),
    ),
    '||': [form(['text', 'text'], 'text', (a, b) => a + b)],
    not: [form(['boolean'], 'boolean', (a) => !a)],
    like: [form(['text', 'text'], 'boolean', text.isLike)],
    ilike: [form(['text', 'text'], 'boolean', (a, b) => text.isLike(lower(a), lower(b)))],
    abs: signed((isNegative) => !isNegative),
    round: [
      ...rounding((a) => a.rounded(), roundDouble),
      form(['numeric', 'integer'], 'numeric', (a, b) => a.rounded(Number(b))),
    ],
    floor: rounding((a) => a.floor(), Math.floor),
    ceil: ceiling,
    ceiling,
    lower: [form(['text'], 'text', lower)],
    upper: [form(['text'], 'text', (a) => text.changeCase(a, 'toUpperCase'))],
    length,
    char_length: length,
    btrim: trimming('both'),
    ltrim: trimming('start'),
    rtrim: trimming('end'),
    substring,
    substr: substring,
    position,
    strpos: position,
    left: [form(['text', 'integer'], 'text', (a, b) => [...a].slice(0, Number(b)).join(''))],
    right: [form(['text', 'integer'], 'text', (a, b) => (b === 0n ? '' : [...a].slice(-Number(b)).join('')))],
    replace: [form(['text', 'text', 'text'], 'text', replace)],
    split_part: [form(['text', 'text', 'integer'], 'text', text.splitPart)],
    starts_with: [form(['text', 'text'], 'boolean', (a, b) => a.startsWith(b))],
    date_trunc: TIMES.map((type) =>
      form(['text', type], type, (unit, micros) => truncateInUtc(micros, unit.toLowerCase() as TimeUnit)),
    ),
    extract: (['timestamptz', 'interval'] as const).map((type) =>
      form(['text', type], 'numeric', (unit, micros) => extract(unit.toLowerCase(), micros)),
    ),
    to_timestamp: [
      form([DOUBLE], 'timestamptz', (a) =>
        Math.abs(a) < 9e12 ? BigInt(roundDouble(a * 1e6)) : fail('a time is out of range'),
      ),
    ],
  }),
);

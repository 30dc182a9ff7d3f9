// Casts as Postgres makes them in a session whose time zone is UTC.
import { suggest } from '../base/nearest.ts';
import { Decimal } from '../schema/decimal.ts';
import { fail, Incomputable } from '../schema/incomputable.ts';
import { floorDivide, formatDate, formatTimestamp, parseDate, parseTimestamp } from '../schema/instants.ts';
import { parseIntervalMicros } from './intervals.ts';
import { DAY_MICROS, FIXED_UNITS } from './time-units.ts';
import { badSql, unsupported } from './tree.ts';
import { type Compiled, evaluateWithoutRecord, inRange, type SqlType, type Value, type Values } from './values.ts';

const TYPE_NAMES: Readonly<Record<string, SqlType>> = {
  int4: 'integer',
  int8: 'bigint',
  numeric: 'numeric',
  float8: 'double precision',
  text: 'text',
  varchar: 'text',
  uuid: 'uuid',
  bool: 'boolean',
  timestamptz: 'timestamptz',
  timestamp: 'timestamp',
  date: 'date',
  interval: 'interval',
};

/** Within each list, a type is cast implicitly to any later one. */
const WIDENINGS: readonly (readonly SqlType[])[] = [
  ['integer', 'bigint', 'numeric', 'double precision'],
  ['date', 'timestamp', 'timestamptz'],
];

function parseTime(text: string): bigint | undefined {
  const readings = [true, false].map((local) => parseTimestamp(text.trim(), { digits: 6, local }));
  return readings.find((micros) => typeof micros === 'bigint');
}

function parseDouble(text: string): number | undefined {
  if (/^\s*[+-]?nan\s*$/i.test(text)) return NaN;
  if (/^\s*[+-]?(inf|infinity)\s*$/i.test(text)) return text.includes('-') ? -Infinity : Infinity;
  return Decimal.parse(text) && Number.isFinite(Number(text)) ? Number(text) : undefined;
}

function parseBoolean(text: string): boolean | undefined {
  if (/^\s*(t|true|y|yes|on|1)\s*$/i.test(text)) return true;
  return /^\s*(f|false|n|no|off|0)\s*$/i.test(text) ? false : undefined;
}

const integerParser = (type: 'integer' | 'bigint') => (text: string) =>
  /^\s*[+-]?\d{1,100}\s*$/.test(text) ? inRange(type, BigInt(text)) : undefined;

const FROM_TEXT: Partial<Record<SqlType, (text: string) => Value | undefined>> = {
  integer: integerParser('integer'),
  bigint: integerParser('bigint'),
  numeric: Decimal.parse,
  'double precision': parseDouble,
  text: (text) => text,
  uuid: (text) =>
    /^([\da-f]{8})-?([\da-f]{4})-?([\da-f]{4})-?([\da-f]{4})-?([\da-f]{12})$/i
      .exec(text)
      ?.slice(1)
      .join('-')
      .toLowerCase(),
  boolean: parseBoolean,
  timestamptz: parseTime,
  timestamp: parseTime,
  date: (text) => {
    const days = parseDate(text.trim());
    return typeof days === 'number' ? BigInt(days) : undefined;
  },
  interval: parseIntervalMicros,
};

function timeText(micros: bigint): string {
  return formatTimestamp(micros, { digits: 6, local: true })
    .replace('T', ' ')
    .replace(/\.?0*$/, '');
}

function doubleText(value: number): string {
  if (Object.is(value, -0)) return '-0';
  const size = Math.abs(value);
  const isPlain = size === 0 || !Number.isFinite(size) || (size >= 1e-4 && size < 1e15);
  // Postgres writes an exponent with at least two digits.
  return isPlain ? String(value) : value.toExponential().replace(/e([+-])(\d)$/, 'e$10$2');
}

/** As in Postgres, a half is rounded to the even neighbour. */
export function roundDouble(value: number): number {
  return Math.abs(value % 1) === 0.5 ? 2 * Math.round(value / 2) : Math.round(value);
}

type Casts = { [From in SqlType]?: Partial<Record<SqlType, (value: Values[From]) => Value>> };

const same = (value: Value): Value => value;
const finite = (value: number): number => (Number.isFinite(value) ? value : fail('a number is NaN or infinite'));
const toDay = (micros: bigint): bigint => floorDivide(micros, DAY_MICROS);
const toMidnight = (days: bigint): bigint => days * DAY_MICROS;
const FROM_INTEGER: Casts['bigint'] = {
  integer: (value) => inRange('integer', value),
  bigint: same,
  numeric: (value) => new Decimal(value),
  'double precision': Number,
  text: String,
};

const CASTS: Casts = {
  integer: { ...FROM_INTEGER, boolean: (value) => value !== 0n },
  bigint: FROM_INTEGER,
  numeric: {
    integer: (value) => inRange('integer', value.rounded().unscaled),
    bigint: (value) => inRange('bigint', value.rounded().unscaled),
    'double precision': (value) => Number(String(value)),
    text: String,
  },
  'double precision': {
    integer: (value) => inRange('integer', BigInt(roundDouble(finite(value)))),
    bigint: (value) => inRange('bigint', BigInt(roundDouble(finite(value)))),
    numeric: (value) => Decimal.parse(String(Number(finite(value).toPrecision(15))))!,
    text: doubleText,
  },
  uuid: { text: same },
  boolean: { integer: BigInt, text: String },
  timestamptz: { timestamp: same, date: toDay, text: (micros) => `${timeText(micros)}+00` },
  timestamp: { timestamptz: same, date: toDay, text: timeText },
  date: { timestamp: toMidnight, timestamptz: toMidnight, text: (days) => formatDate(Number(days)) },
};

export function typeNamed(name: string): SqlType {
  if (Object.hasOwn(TYPE_NAMES, name)) return TYPE_NAMES[name]!;
  throw unsupported(`the type ${name}`, suggest(name, new Set(Object.values(TYPE_NAMES))));
}

export function constant(type: SqlType, value: Value): Compiled {
  return { type, evaluate: () => value, isConstant: true };
}

export function cast(operand: Compiled, type: SqlType): Compiled {
  const { type: from, evaluate } = operand;
  if (from === type) return operand;
  const parse = from === 'text' || from === 'unknown' ? FROM_TEXT[type] : undefined;
  const fromText = parse && ((text: string) => parse(text) ?? fail(`a text is not a valid ${type}`));
  const convert = (fromText ?? CASTS[from]?.[type]) as ((value: Value) => Value) | undefined;
  if (!convert) throw unsupported(`a cast from ${from} to ${type}`);
  const converted: Compiled['evaluate'] = (body) => {
    const value = evaluate(body);
    return value === null ? null : convert(value);
  };
  const result: Compiled = { type, evaluate: converted };
  if (!operand.isConstant) return result;
  // A constant is cast here, so that a bad one is refused before anything runs.
  try {
    return constant(type, evaluateWithoutRecord(result));
  } catch (error) {
    if (!(error instanceof Incomputable)) throw error;
    const fix = type === 'interval' ? `Use whole numbers of ${FIXED_UNITS.join('s, ')}s.` : 'Correct it.';
    throw badSql(`'${evaluateWithoutRecord(operand)}' is not a valid ${type}`, fix);
  }
}

export function widensTo(from: SqlType, to: SqlType): boolean {
  if (from === to || from === 'unknown') return true;
  return WIDENINGS.some((chain) => chain.includes(from) && chain.indexOf(from) < chain.indexOf(to));
}

/** Casts the operands to the type that they all widen to. `what` names their operator in the error if there is none. */
export function unify(what: string, operands: readonly Compiled[]): Compiled[] {
  const types = [...new Set(operands.map(({ type }) => type))].filter((type) => type !== 'unknown');
  const common = types.length === 0 ? 'text' : types.find((type) => types.every((other) => widensTo(other, type)));
  if (common && common !== 'opaque') return operands.map((operand) => cast(operand, common));
  const fix = types.includes('opaque') ? 'Name a field within it.' : 'Cast one side, as in price::numeric or id::text.';
  throw badSql(
    `${what} cannot take ${types.join(' and ').replace('opaque', 'a record, an array, a map or bytes')}`,
    fix,
  );
}

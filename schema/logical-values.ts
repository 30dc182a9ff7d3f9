// Converts a decimal, a date, a timestamp or a time of day from one scale, unit or spelling to another. The result is
// exact, or the value is refused. Values are in avsc's forms: an int is a number, a long a bigint, bytes a Buffer.
import {
  ISO_DATE,
  ISO_TIME,
  ISO_TIMESTAMP,
  VARIABLE_SCALE_DECIMAL,
  ZONED_TIMESTAMP,
} from './debezium/connect-types.ts';
import { Decimal } from './decimal.ts';
import {
  daysOf,
  floorDivide,
  INT_MAX,
  INT_MIN,
  isDate,
  LONG_MAX,
  LONG_MIN,
  parseTimestamp,
  timestampFormatOf,
} from './instants.ts';
import { type AvroType, describeType } from './types.ts';

/** One value cannot be converted. The message goes on from the name of its field, and never holds the value. */
export class Inconvertible extends Error {
  readonly path: string[] = [];
}

// biome-ignore lint/suspicious/noExplicitAny: the type of avsc's value follows from the Avro type
export type Convert = (value: any) => unknown;

/** Nanoseconds since 1970 or since midnight. An infinite date or timestamp is the number of that name. */
type Nanos = bigint | number;

const SECOND_NANOS = 10n ** 9n;
const DAY_NANOS = 86_400n * SECOND_NANOS;
const SCALE_MAX = 16_383;
const TIME_UNITS: ReadonlyMap<string, bigint> = new Map([
  ['int time-millis', 1_000_000n],
  ['long time-micros', 1000n],
  ['long time-nanos', 1n],
]);

const JDBC_INFINITY = 9_223_372_036_825_200_000n;
const JDBC_NEGATIVE_INFINITY = -9_223_372_036_832_400_000n;
const midnightOf = (year: number, month: number, day: number): bigint => BigInt(daysOf(year, month, day)!) * DAY_NANOS;

/**
 * The instants that Debezium writes for infinity, in nanoseconds. It takes the JDBC driver's two numbers as milliseconds
 * or as microseconds, depending on its release and its settings. For dates it has days that Postgres does not.
 */
const DEBEZIUM_INFINITIES: ReadonlyMap<Nanos, number> = new Map([
  [JDBC_INFINITY * 1_000_000n, Infinity],
  [JDBC_INFINITY * 1000n, Infinity],
  [JDBC_NEGATIVE_INFINITY * 1_000_000n, -Infinity],
  [JDBC_NEGATIVE_INFINITY * 1000n, -Infinity],
  [midnightOf(5_877_611, 6, 21), Infinity],
  [midnightOf(-5_877_611, 6, 21), Infinity],
  [midnightOf(-5_877_611, 6, 22), -Infinity],
]);

function refuse(problem: string): never {
  throw new Inconvertible(problem);
}

export function isDecimal({ type, logicalType }: AvroType): boolean {
  return logicalType === 'decimal' && (type === 'bytes' || type === 'fixed');
}

export function isVariableScaleDecimal(type: AvroType): boolean {
  return type.type === 'record' && type.name === VARIABLE_SCALE_DECIMAL;
}

/** Gives the nanoseconds in one unit of a date or a timestamp, and undefined for any other type. */
export function instantUnitOf(type: AvroType): bigint | undefined {
  const format = timestampFormatOf(type);
  if (format) return 10n ** BigInt(9 - format.digits);
  return isDate(type) ? DAY_NANOS : undefined;
}

export function timeUnitOf({ type, logicalType }: AvroType): bigint | undefined {
  return TIME_UNITS.get(`${type} ${logicalType}`);
}

export function hasDebeziumInfinities(type: AvroType): boolean {
  return type.connectName !== undefined && instantUnitOf(type) !== undefined;
}

function limitsOf({ type }: AvroType): readonly [least: bigint, most: bigint] {
  return type === 'int' ? [BigInt(INT_MIN), BigInt(INT_MAX)] : [LONG_MIN, LONG_MAX];
}

/** Debezium ends each of its ISO forms with a Z, even a date and a timestamp without a zone. */
function parseInstant(text: string): Nanos {
  const infinite = /^(-?)infinity$/i.exec(text);
  if (infinite) return infinite[1] ? -Infinity : Infinity;
  const nanos = parseTimestamp(text, { digits: 9, local: false });
  return typeof nanos === 'string' ? refuse(nanos) : (DEBEZIUM_INFINITIES.get(nanos) ?? nanos);
}

function instantReader(type: AvroType): ((value: never) => Nanos) | undefined {
  if (type.type === 'string')
    return [ZONED_TIMESTAMP, ISO_TIMESTAMP, ISO_DATE].includes(type.connectName ?? '') ? parseInstant : undefined;
  const unit = instantUnitOf(type);
  if (unit === undefined) return undefined;
  const [least, most] = limitsOf(type);
  const infinities = hasDebeziumInfinities(type) ? DEBEZIUM_INFINITIES : undefined;
  return (value: number | bigint) => {
    const ticks = BigInt(value);
    if (ticks === least || ticks === most) return ticks > 0n ? Infinity : -Infinity;
    return infinities?.get(ticks * unit) ?? ticks * unit;
  };
}

function ticksWriter(type: AvroType, unit: bigint): (nanos: Nanos) => number | bigint {
  const [least, most] = limitsOf(type);
  const held = (ticks: bigint): number | bigint => (type.type === 'int' ? Number(ticks) : ticks);
  return (nanos) => {
    if (typeof nanos === 'number') return held(nanos > 0 ? most : least);
    if (nanos % unit !== 0n) refuse(`is more precise than a ${describeType(type)} can hold`);
    const ticks = nanos / unit;
    return ticks > least && ticks < most ? held(ticks) : refuse(`is out of the range of a ${describeType(type)}`);
  };
}

function timeReader(type: AvroType): ((value: never) => bigint) | undefined {
  if (type.type === 'string' && type.connectName === ISO_TIME)
    return (text: string) => parseInstant(`1970-01-01T${text}`) as bigint;
  const unit = timeUnitOf(type);
  return unit === undefined ? undefined : (value: number | bigint) => BigInt(value) * unit;
}

/** Prints a time of day as Postgres does. */
function timeText(nanos: bigint): string {
  if (nanos < 0n || nanos > DAY_NANOS) refuse('is not a time of day');
  const seconds = floorDivide(nanos, SECOND_NANOS);
  const clock = [seconds / 3600n, (seconds / 60n) % 60n, seconds % 60n].map((part) => String(part).padStart(2, '0'));
  return clock.join(':') + `.${String(nanos % SECOND_NANOS).padStart(9, '0')}`.replace(/\.?0*$/, '');
}

function decimalOf(bytes: Buffer, scale: number): Decimal {
  if (!(Math.abs(scale) <= SCALE_MAX)) refuse(`has a scale beyond ${SCALE_MAX}`);
  const { unscaled } = Decimal.ofAvro(bytes.toString('hex'));
  return scale < 0 ? new Decimal(unscaled * 10n ** BigInt(-scale)) : new Decimal(unscaled, scale);
}

function decimalReader(type: AvroType): ((value: never) => Decimal) | undefined {
  if (isDecimal(type)) return (bytes: Buffer) => decimalOf(bytes, type.scale ?? 0);
  if (!isVariableScaleDecimal(type)) return undefined;
  return ({ value, scale }: { value: Buffer; scale: number }) => decimalOf(value, scale);
}

function decimalWriter(type: AvroType): (value: Decimal) => Buffer {
  const { precision, scale = 0 } = type;
  const size = type.type === 'fixed' ? type.size : undefined;
  return (value) => {
    const shift = 10n ** BigInt(Math.abs(scale - value.scale));
    if (scale < value.scale && value.unscaled % shift !== 0n) refuse(`has more than ${scale} digits after the point`);
    const unscaled = scale < value.scale ? value.unscaled / shift : value.unscaled * shift;
    if (String(unscaled).replace('-', '').length > (precision ?? Infinity)) refuse(`has more than ${precision} digits`);
    const bits = (unscaled < 0n ? ~unscaled : unscaled).toString(2).length + 1;
    const length = size ?? Math.ceil(bits / 8);
    if (bits > length * 8) refuse(`does not fit in ${size} bytes`);
    const hex = BigInt.asUintN(length * 8, unscaled).toString(16);
    return Buffer.from(hex.padStart(length * 2, '0'), 'hex');
  };
}

function decimalConverter(writer: AvroType, reader: AvroType): Convert | undefined {
  const read = decimalReader(writer);
  if (read && reader.type === 'string') return (value) => String(read(value as never));
  if (!isDecimal(reader)) return undefined;
  const write = decimalWriter(reader);
  if (read) return (value) => write(read(value as never));
  if (writer.type !== 'string') return undefined;
  return (text) => write((/\d/.test(text) && Decimal.parse(text)) || refuse('is not a finite decimal number'));
}

/** Gives undefined unless both types say what their values mean, and the one can be had from the other. */
export function logicalConverter(writer: AvroType, reader: AvroType): Convert | undefined {
  const readInstant = instantReader(writer);
  const instantUnit = instantUnitOf(reader);
  if (readInstant && instantUnit) {
    const write = ticksWriter(reader, instantUnit);
    return (value) => write(readInstant(value as never));
  }
  const readTime = timeReader(writer);
  const timeUnit = timeUnitOf(reader);
  const isTimeText = reader.type === 'string' && (writer.type !== 'string' || reader.postgres?.name === 'time');
  if (readTime && (timeUnit || isTimeText)) {
    const write = timeUnit ? ticksWriter(reader, timeUnit) : timeText;
    return (value) => write(readTime(value as never));
  }
  return decimalConverter(writer, reader);
}

/** Whether one type counts from 1970 and the other from midnight, so that no value of the one is one of the other. */
export function areUnrelatedTimes(a: AvroType, b: AvroType): boolean {
  return Boolean((instantUnitOf(a) && timeUnitOf(b)) || (timeUnitOf(a) && instantUnitOf(b)));
}

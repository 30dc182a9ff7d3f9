// Checks plain JSON against an Avro type, and converts it to the value that avsc encodes.
import { isMapping } from '../base/mapping.ts';
import { matchName, suggest } from '../base/nearest.ts';
import { INT_MAX, INT_MIN, isDate, parseDate, parseTimestamp, timestampFormatOf } from './instants.ts';
import { branchName } from './to-json.ts';
import { type AvroType, describeType, type RecordType, withoutNull } from './types.ts';

/** A value that does not fit its field. It names the field, and never holds the value. */
export class Mismatch extends Error {
  readonly path: string[] = [];
  /** A reader in the mode `gather` adds here the misfits that it finds after this one. */
  readonly later: Mismatch[] = [];

  constructor(
    problem: string,
    readonly fix = 'Correct the value, or change the schema.',
  ) {
    super(problem);
  }
}

type Read = (json: unknown) => unknown;
/**
 * A field that the schema lacks is skipped in the mode `ignore`, and is a misfit in the other two.
 * In the mode `gather`, a reader goes on past each misfit to find the next.
 */
type Mode = 'refuse' | 'ignore' | 'gather';

/** An error names at most this many of one value's misfits. */
export const MISMATCHES_MAX = 20;

const INTEGER = /^[+-]?\d{1,19}$/;
const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$|^(NaN|[+-]?Infinity)$/i;
const BASE64 = /^[\w+/-]*={0,2}$/;
const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;
const LONG_NUMBER_OR_STRING = /"(?:[^"\\]|\\.)*"|-?\d[\d.]*(?:e[+-]?\d+)?/gi;

/** Like JSON.parse, but a number with more digits than a double holds is kept whole, as a string. */
export function parseJsonExactly(text: string): unknown {
  const json: unknown = JSON.parse(text);
  if (!/[\d.]{16}/.test(text)) return json;
  const isRounded = (token: string): boolean => token[0] !== '"' && token.length >= 16 && String(+token) !== token;
  const isUnsafe = (token: string): boolean => INTEGER.test(token) && !Number.isSafeInteger(+token);
  const quoted = text.replace(LONG_NUMBER_OR_STRING, (token) =>
    isRounded(token) || isUnsafe(token) ? `"${token}"` : token,
  );
  return JSON.parse(quoted);
}

function refuse(problem: string, fix?: string): never {
  throw new Mismatch(problem, fix);
}

function unlessProblem<T>(parsed: T | string): T {
  return typeof parsed === 'string' ? refuse(parsed) : parsed;
}

/** Reads a nested value, and puts `step` at the front of the path of any misfit in it. */
function within<T>(step: string, read: (json: unknown) => T, json: unknown): T {
  try {
    return read(json);
  } catch (error) {
    if (error instanceof Mismatch) for (const { path } of [error, ...error.later]) path.unshift(step);
    throw error;
  }
}

/** Returns the first misfit, with this one among its later ones, or throws it if the reader is not to go on. */
function gather(first: Mismatch | undefined, error: unknown, mode: Mode): Mismatch {
  if (mode !== 'gather' || !(error instanceof Mismatch)) throw error;
  first?.later.push(error, ...error.later.splice(0));
  const all = first ?? error;
  if (all.later.length >= MISMATCHES_MAX) throw all;
  return all;
}

function readEach<Item, Value>(
  items: readonly Item[],
  read: (item: Item, index: number) => Value,
  mode: Mode,
): Value[] {
  let misfit: Mismatch | undefined;
  const values: Value[] = [];
  for (let index = 0; index < items.length; index++) {
    try {
      values.push(read(items[index]!, index));
    } catch (error) {
      misfit = gather(misfit, error, mode);
    }
  }
  if (misfit) throw misfit;
  return values;
}

function isInteger(json: unknown): json is number | string {
  return typeof json === 'string' ? INTEGER.test(json) : Number.isSafeInteger(json);
}

function longReader(type: AvroType): Read {
  const clock = timestampFormatOf(type);
  return (json) => {
    let value: bigint;
    if (isInteger(json)) value = BigInt(json);
    else if (clock && typeof json === 'string') value = unlessProblem(parseTimestamp(json.trim(), clock));
    else refuse(clock ? 'is not a time, such as 2026-01-31T09:30:00Z' : 'is not a whole number of 64 bits');
    return value === BigInt.asIntN(64, value) ? value : refuse('does not fit in 64 bits');
  };
}

function intReader(type: AvroType): Read {
  return (json) => {
    const isDateText = isDate(type) && typeof json === 'string';
    if (!isDateText && !isInteger(json)) refuse('is not a whole number');
    const value = isDateText ? unlessProblem(parseDate(json.trim())) : Number(json);
    return value >= INT_MIN && value <= INT_MAX ? value : refuse('does not fit in 32 bits');
  };
}

function decimalReader({ precision = 1000, scale = 0 }: AvroType, size?: number): Read {
  return (json) => {
    const text = typeof json === 'number' || typeof json === 'string' ? String(json) : '';
    const [, whole, fraction = ''] = /^([+-]?\d{1,1000})(?:\.(\d{0,1000}?)0*)?$/.exec(text) ?? [];
    if (whole === undefined) refuse('is not a decimal number, such as "12.50"');
    if (fraction.length > scale) refuse(`has more than ${scale} digits after the point`);
    const unscaled = BigInt(whole + fraction.padEnd(scale, '0'));
    if (String(unscaled).replace('-', '').length > precision) refuse(`has more than ${precision} digits`);
    let bytes = size ?? 1;
    while (BigInt.asIntN(bytes * 8, unscaled) !== unscaled) bytes++;
    if (bytes > (size ?? bytes)) refuse(`does not fit in ${size} bytes`);
    return Buffer.from(
      BigInt.asUintN(bytes * 8, unscaled)
        .toString(16)
        .padStart(bytes * 2, '0'),
      'hex',
    );
  };
}

function bytesReader(size?: number): Read {
  return (json) => {
    const bytes = typeof json === 'string' && BASE64.test(json) ? Buffer.from(json, 'base64') : refuse('is not base64');
    return bytes.length === (size ?? bytes.length) ? bytes : refuse(`is not ${size} bytes long`);
  };
}

function unionReader(type: AvroType & { type: 'union' }, mode: Mode): Read {
  const takesNull = type.branches.some((branch) => branch.type === 'null');
  const others = type.branches.filter((branch) => branch.type !== 'null');
  const branches = others.map((branch) => ({
    type: branch.type,
    name: branchName(branch),
    read: jsonReader(branch, mode),
  }));
  // A number may be written as a string too, so the string branch is tried first, and "12" stays a string.
  const stringFirst = branches.toSorted((a, b) => Number(b.type === 'string') - Number(a.type === 'string'));
  return (json) => {
    if (json === null && takesNull) return null;
    for (const { name, read } of stringFirst) {
      try {
        return { [name]: read(json) };
      } catch (error) {
        if (withoutNull(type) !== type) throw error;
      }
    }
    return refuse(`is none of ${type.branches.map(describeType).join(', ')}`);
  };
}

function recordReader({ fields }: RecordType, mode: Mode): Read {
  const names = fields.map(({ name }) => name);
  const readers = new Map(fields.map(({ name, type }) => [name, jsonReader(type, mode)]));
  const required = fields.filter((field) => field.default === undefined);
  return (json) => {
    if (!isMapping(json)) refuse('is not an object');
    const record: Record<string, unknown> = Object.create(null);
    let misfit: Mismatch | undefined;
    for (const key in json) {
      const name = readers.has(key) ? key : matchName(key, names);
      if (name === undefined && mode === 'ignore') continue;
      try {
        if (name === undefined) refuse(`has an unknown field "${key.slice(0, 100)}"`, suggest(key, names));
        if (name in record) refuse(`has field ${name} twice, in different letter case`, 'Keep one of them.');
        record[name] = within(name, readers.get(name)!, json[key]);
      } catch (error) {
        misfit = gather(misfit, error, mode);
        // This keeps a bad field from being reported as missing too.
        if (name !== undefined) record[name] = null;
      }
    }
    // avsc fills in the defaults. A nullable field may be left out even if it has none.
    for (const { name, type } of required) {
      if (name in record) continue;
      const takesNull = type.type === 'union' && type.branches.some((branch) => branch.type === 'null');
      if (takesNull) record[name] = null;
      else
        misfit = gather(
          misfit,
          new Mismatch(`has no field "${name}"`, 'Add it, or give it a default in the schema.'),
          mode,
        );
    }
    if (misfit) throw misfit;
    return record;
  };
}

/** Makes the function that lists what is wrong with a value. It gives up soon after MISFITS_MAX. */
export function mismatchFinder(type: AvroType): (json: unknown) => Mismatch[] {
  const read = jsonReader(type, 'gather');
  return (json) => {
    try {
      read(json);
      return [];
    } catch (error) {
      if (!(error instanceof Mismatch)) throw error;
      return [error, ...error.later];
    }
  };
}

/** Makes the function that checks plain JSON against a type, and gives avsc's value for it. Throws a Misfit. */
export function jsonReader(type: AvroType, mode: Mode = 'refuse'): Read {
  switch (type.type) {
    case 'null':
      return (json) => (json === null ? null : refuse('is not null'));
    case 'boolean':
      return (json) => (typeof json === 'boolean' ? json : refuse('is not true or false'));
    case 'int':
      return intReader(type);
    case 'long':
      return longReader(type);
    case 'float':
    case 'double':
      return (json) =>
        typeof json === 'number' || (typeof json === 'string' && NUMBER.test(json))
          ? Number(json)
          : refuse('is not a number');
    case 'string':
      return (json) => {
        if (typeof json !== 'string') refuse('is not a string');
        return type.logicalType !== 'uuid' || UUID.test(json) ? json : refuse('is not a UUID');
      };
    case 'bytes':
    case 'fixed': {
      const size = type.type === 'fixed' ? type.size : undefined;
      return type.logicalType === 'decimal' ? decimalReader(type, size) : bytesReader(size);
    }
    case 'enum':
      return (json) =>
        (typeof json === 'string' && matchName(json, type.symbols)) ||
        refuse('is not one of its symbols', suggest(String(json), type.symbols));
    case 'array': {
      const item = jsonReader(type.items, mode);
      return (json) =>
        Array.isArray(json)
          ? readEach(json, (value, index) => within(`${index}`, item, value), mode)
          : refuse('is not an array');
    }
    case 'map': {
      const entry = jsonReader(type.values, mode);
      return (json) =>
        isMapping(json)
          ? Object.fromEntries(Object.entries(json).map(([key, value]) => [key, within('*', entry, value)]))
          : refuse('is not an object');
    }
    case 'union':
      return unionReader(type, mode);
    case 'record':
      return recordReader(type, mode);
  }
}

// Checks plain JSON against an Avro type, and converts it to the value that avsc encodes.
/// <reference lib="es2024.string" />
import { isMapping } from '../base/mapping.ts';
import { matchName, suggest } from '../base/nearest.ts';
import { INT_MAX, INT_MIN, isDate, parseDate, parseTimestamp, timestampFormatOf } from './instants.ts';
import { Mismatch, refuse, UnknownField, unlessProblem } from './mismatch.ts';
import { decimalReader, floatReader } from './number-readers.ts';
import { readSpelledDate, readSpelledTimestamp, type TimeLocale } from './spelled-times.ts';
import { branchName } from './to-json.ts';
import { type AvroType, describeType, type RecordType, withoutNull } from './types.ts';

export { Mismatch };

type Read = (json: unknown) => unknown;
/**
 * A field that the schema lacks is skipped in the mode `ignore`, and is a misfit in the other two.
 * In the mode `gather`, a reader goes on past each misfit to find the next.
 */
type Mode = 'refuse' | 'ignore' | 'gather';

interface Rules {
  readonly mode: Mode;
  /** With a locale, dates and times may be spelled in other ways than that of ISO 8601. */
  readonly locale?: TimeLocale;
  readonly keepsWholeNumbers?: boolean;
}

/** An error names at most this many of one value's misfits. */
export const MISMATCHES_MAX = 20;

const INTEGER = /^[+-]?\d{1,19}$/;
const BASE64 = /^[\w+/-]*={0,2}$/;
const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;
const LONG_NUMBER_OR_STRING = /"(?:[^"\\]|\\.)*"|-?\d[\d.]*(?:e[+-]?\d+)?/gi;

/** Written out in place of {16}, the pattern lets V8 skip ahead, which makes the search several times as fast. */
const MANY_DIGITS = new RegExp('[\\d.]'.repeat(16));
/** An exponent of three digits may be beyond the range of a double. */
const LARGE_EXPONENT = /\d[eE][+-]?\d\d\d+(?![\w"-])/;

function isRounded(token: string): boolean {
  if (token[0] === '"') return false;
  const value = Number(token);
  if (!Number.isFinite(value) || (value === 0 && /^[^e]*[1-9]/i.test(token))) return true;
  return (token.length >= 16 && String(value) !== token) || (INTEGER.test(token) && !Number.isSafeInteger(value));
}

/** Like JSON.parse, but a number that a double cannot hold is kept whole, as a string. */
export function parseJsonExactly(text: string): unknown {
  const json: unknown = JSON.parse(text);
  if (!MANY_DIGITS.test(text) && !LARGE_EXPONENT.test(text)) return json;
  return JSON.parse(text.replace(LONG_NUMBER_OR_STRING, (token) => (isRounded(token) ? `"${token}"` : token)));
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

/** A Map or a Date has no keys of its own, and would pass for an empty object. */
export function isObject(json: unknown): json is Record<string, unknown> {
  return isMapping(json) && !(json instanceof Map || json instanceof Set || json instanceof Date);
}

/** UTF-8 has no bytes for half of a surrogate pair, so it would be stored as U+FFFD. */
function wellFormed(text: string): string {
  return text.isWellFormed() ? text : refuse('has half of a surrogate pair', 'Cut texts between whole characters.');
}

function longReader(type: AvroType, { locale }: Rules): Read {
  const clock = timestampFormatOf(type);
  return (json) => {
    let value: bigint;
    if (isInteger(json)) value = BigInt(json);
    else if (clock && typeof json === 'string') {
      const text = json.trim();
      const ticks = parseTimestamp(text, clock);
      value = locale && typeof ticks === 'string' ? readSpelledTimestamp(text, clock, locale) : unlessProblem(ticks);
    } else refuse(clock ? 'is not a time, such as 2026-01-31T09:30:00Z' : 'is not a whole number of 64 bits');
    return value === BigInt.asIntN(64, value) ? value : refuse('does not fit in 64 bits');
  };
}

function intReader(type: AvroType, { locale }: Rules): Read {
  const readDate = (text: string): number => {
    const days = parseDate(text);
    return locale && typeof days === 'string' ? readSpelledDate(text, locale) : unlessProblem(days);
  };
  return (json) => {
    const isDateText = isDate(type) && typeof json === 'string';
    if (!isDateText && !isInteger(json)) refuse('is not a whole number');
    const value = isDateText ? readDate(json.trim()) : Number(json);
    return value >= INT_MIN && value <= INT_MAX ? value : refuse('does not fit in 32 bits');
  };
}

function bytesReader(size?: number): Read {
  return (json) => {
    if (typeof json !== 'string' || !BASE64.test(json)) refuse('is not base64');
    const bytes = Buffer.from(json, 'base64');
    // Node drops the bits that make no whole byte, so it reads nearly any word as base64.
    const given = json.replaceAll('=', '').replaceAll('+', '-').replaceAll('/', '_');
    if (bytes.toString('base64url') !== given) refuse('is not base64');
    return bytes.length === (size ?? bytes.length) ? bytes : refuse(`is not ${size} bytes long`);
  };
}

function unionReader(type: AvroType & { type: 'union' }, rules: Rules): Read {
  const takesNull = type.branches.some((branch) => branch.type === 'null');
  const others = type.branches.filter((branch) => branch.type !== 'null');
  // Among several types, a text is a date only in ISO 8601, since 20260314 could as well be meant for a number.
  const branchRules = others.length > 1 ? { ...rules, locale: undefined } : rules;
  const branches = others.map((branch) => ({
    type: branch.type,
    name: branchName(branch),
    read: readerOf(branch, branchRules),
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

function recordReader({ fields }: RecordType, rules: Rules): Read {
  const { mode } = rules;
  const names = fields.map(({ name }) => name);
  const readers = new Map(fields.map(({ name, type }) => [name, readerOf(type, rules)]));
  const required = fields.filter((field) => field.default === undefined);
  return (json) => {
    if (!isObject(json)) refuse('is not an object');
    const record: Record<string, unknown> = Object.create(null);
    let misfit: Mismatch | undefined;
    for (const key in json) {
      const name = readers.has(key) ? key : matchName(key, names);
      if (name === undefined && mode === 'ignore') continue;
      try {
        if (name === undefined)
          throw new UnknownField(`has an unknown field "${key.slice(0, 100)}"`, suggest(key, names));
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

/** Makes the function that lists what is wrong with an event. It gives up soon after MISMATCHES_MAX. */
export function mismatchFinder(type: AvroType, locale: TimeLocale = {}): (json: unknown) => Mismatch[] {
  const read = readerOf(type, { mode: 'gather', locale, keepsWholeNumbers: true });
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

/** Makes the function that checks plain JSON against a type, and gives avsc's value for it. Throws a Mismatch. */
export function jsonReader(type: AvroType, mode: Mode = 'refuse'): Read {
  return readerOf(type, { mode });
}

/** Works as `jsonReader` does, for the events that are sent to a stream, whose values people may have written. */
export function eventReader(type: AvroType, locale: TimeLocale): Read {
  return readerOf(type, { mode: 'refuse', locale, keepsWholeNumbers: true });
}

function readerOf(type: AvroType, rules: Rules): Read {
  switch (type.type) {
    case 'null':
      return (json) => (json === null ? null : refuse('is not null'));
    case 'boolean':
      return (json) => (typeof json === 'boolean' ? json : refuse('is not true or false'));
    case 'int':
      return intReader(type, rules);
    case 'long':
      return longReader(type, rules);
    case 'float':
    case 'double':
      return floatReader(type.type, rules.keepsWholeNumbers ?? false);
    case 'string':
      return (json) => {
        if (typeof json !== 'string') refuse('is not a string');
        return type.logicalType !== 'uuid' || UUID.test(json) ? wellFormed(json) : refuse('is not a UUID');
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
      const item = readerOf(type.items, rules);
      return (json) =>
        Array.isArray(json)
          ? readEach(json, (value, index) => within(`${index}`, item, value), rules.mode)
          : refuse('is not an array');
    }
    case 'map': {
      const entry = readerOf(type.values, rules);
      return (json) =>
        isObject(json)
          ? Object.fromEntries(Object.entries(json).map(([key, value]) => [wellFormed(key), within('*', entry, value)]))
          : refuse('is not an object');
    }
    case 'union':
      return unionReader(type, rules);
    case 'record':
      return recordReader(type, rules);
  }
}

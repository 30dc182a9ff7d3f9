// Converts between the forms of a field's value. Documents and queries both use it, so that equal values compare equal.
import { LONG_MAX, parseTimestamp } from '../../schema/instants.ts';
import type { PostgresType } from '../../schema/postgres-type.ts';
import type { Json, JsonObject } from '../../schema/to-json.ts';
import type { FieldValue, FilterValue, IndexField, Scalar } from './backend.ts';

const NANOS = { digits: 9, local: false };
/** It stands for infinity. It is one below the greatest long, which engines use to sort a missing value. */
export const MICROS_MAX = LONG_MAX - 1n;

function asNumber(text: string, isWhole = false): FilterValue | undefined {
  if (isWhole && /^[+-]?\d{1,19}$/.test(text) && BigInt(text) === BigInt.asIntN(64, BigInt(text))) return BigInt(text);
  return /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(text) && Number.isFinite(Number(text)) ? Number(text) : undefined;
}

/** A date, and a time with no zone, are taken as UTC. */
function asMicros(text: string): bigint | undefined {
  if (/^-?infinity$/i.test(text)) return text.startsWith('-') ? -MICROS_MAX : MICROS_MAX;
  const zoned = parseTimestamp(text, NANOS);
  const nanos = typeof zoned === 'string' ? parseTimestamp(`${text}Z`, NANOS) : zoned;
  return typeof nanos === 'string' ? undefined : withinTimes(nanos / 1000n);
}

export function withinTimes(micros: bigint): bigint {
  if (micros > MICROS_MAX) return MICROS_MAX;
  return micros < -MICROS_MAX ? -MICROS_MAX : micros;
}

/** Gives undefined when the value is not of the field's type. NaN and the infinities do not count as numbers. */
export function filterValue({ type, isWhole }: IndexField, value: Scalar): FilterValue | undefined {
  const text = String(value);
  if (type === 'number') return asNumber(text.trim(), isWhole);
  if (type === 'time') return asMicros(text.trim());
  if (type === 'boolean') return /^(true|false)$/i.test(text) ? /^t/i.test(text) : undefined;
  return text;
}

export function scalarsOf(value: FieldValue): readonly Scalar[] {
  return typeof value === 'object' ? (value ?? []) : [value];
}

export function filterValues(field: IndexField, value: FieldValue): FilterValue[] {
  return scalarsOf(value).flatMap((scalar) => filterValue(field, scalar) ?? []);
}

/** Whether the field can have several values in one document. */
export function holdsArrays({ isMany, mayBeMany }: IndexField): boolean {
  return isMany === true || mayBeMany === true;
}

export function isFilterable({ type, facet }: IndexField): boolean {
  return type !== 'text' || facet === true;
}

export function fieldNumbers(fields: readonly IndexField[], isWanted: (field: IndexField) => boolean): number[] {
  return fields.flatMap((field, number) => (isWanted(field) ? number : []));
}

export const isSearched = ({ type }: IndexField): boolean => type === 'text';

/** Gives the text that a value's words are taken from. In JSON, an escape such as `\n` would join the word after it. */
export function searchedText({ postgres }: IndexField, value: FieldValue): string {
  const text = typeof value === 'string' ? value : scalarsOf(value).join(' ');
  if (!isJson(postgres)) return text;
  return text.replace(/\\(?:u[\da-fA-F]{4}|["\\/bfnrt])/g, (escaped) => JSON.parse(`"${escaped}"`));
}

export function isJson(type: PostgresType | undefined): boolean {
  return type !== undefined && type.kind === undefined && (type.name === 'json' || type.name === 'jsonb');
}

/** The SQLite driver ends a string at its first NUL. */
export function withoutNul(text: string): string {
  return text.includes('\0') ? text.replaceAll('\0', '\ufffd') : text;
}

/** A dotted field is nested, as it is in its record. */
export function toObject(fields: readonly IndexField[], values: readonly FieldValue[]): JsonObject {
  const document: JsonObject = {};
  for (const [number, { path }] of fields.entries()) {
    const names = path.split('.');
    let within = document;
    for (const name of names.slice(0, -1)) {
      if (!Object.hasOwn(within, name)) within[name] = {};
      within = within[name] as JsonObject;
    }
    within[names.at(-1)!] = values[number] as Json;
  }
  return document;
}

export function ownValue(object: JsonObject, key: string): Json | undefined {
  return Object.hasOwn(object, key) ? object[key] : undefined;
}

/** Gives the scalars at a path, through any arrays on the way. */
export function pluck(json: Json | undefined, names: readonly string[]): Scalar[] {
  if (Array.isArray(json)) return json.flatMap((item) => pluck(item, names));
  if (json === null || json === undefined) return [];
  return typeof json === 'object' ? pluck(ownValue(json, names[0]!), names.slice(1)) : [json];
}

export function fromObject(fields: readonly IndexField[], document: JsonObject): FieldValue[] {
  return fields.map(({ path, isMany, mayBeMany }) => {
    const names = path.split('.');
    const scalars = pluck(document, names);
    const isArray = mayBeMany && Array.isArray(names.reduce((at, name) => at?.[name] as JsonObject, document));
    return isMany || isArray ? scalars : (scalars[0] ?? null);
  });
}

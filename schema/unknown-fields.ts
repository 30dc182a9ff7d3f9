// What a stream does with the fields of an event that its schema lacks.
import { EvertError } from '../base/errors.ts';
import { matchName } from '../base/nearest.ts';
import { isObject } from './from-json.ts';
import { refuse } from './mismatch.ts';
import { type AvroType, findField, type RecordType, withoutNull } from './types.ts';

export type UnknownFields =
  { readonly kind: 'reject' } | { readonly kind: 'ignore' } | { readonly kind: 'gather'; readonly into: string };

/** An unknown field's dotted path within the event, and its value. */
type Found = [path: string, value: unknown];
/** Gives a copy of the value that has no unknown fields, and adds those to `found`. */
type Sift = (json: unknown, prefix: string, found: Found[]) => unknown;

/** Finds the field that unknown fields are to be gathered into, and gives its name as the schema spells it. */
export function gatheringField(record: RecordType, name: string, owner: string): string {
  const { names, type } = findField(record, name, owner);
  if (names.length === 1 && type.type === 'map' && withoutNull(type.values).type === 'string') return names[0]!;
  throw new EvertError(
    'BAD_SCHEMA',
    `${name} is not a map of strings at the top of the schema, so it cannot gather unknown fields`,
    'Add a field such as {"name": "extra", "type": {"type": "map", "values": "string"}, "default": {}}.',
  );
}

function recordSifter({ fields }: RecordType): Sift {
  const names = fields.map(({ name }) => name);
  const sifters = new Map(fields.map(({ name, type }) => [name, sifterOf(type)]));
  return (json, prefix, found) => {
    if (!isObject(json)) return json;
    const known: Record<string, unknown> = Object.create(null);
    for (const key in json) {
      const name = sifters.has(key) ? key : matchName(key, names);
      if (name === undefined) found.push([prefix + key, json[key]]);
      else known[key] = sifters.get(name)?.(json[key], `${prefix}${name}.`, found) ?? json[key];
    }
    return known;
  };
}

/**
 * Gives undefined for a type that holds no record. A union of several types is left alone too, since only a record's
 * fields tell which of its branches is meant.
 */
function sifterOf(declared: AvroType): Sift | undefined {
  const type = withoutNull(declared);
  if (type.type === 'record') return recordSifter(type);
  if (type.type !== 'array' && type.type !== 'map') return undefined;
  const sift = sifterOf(type.type === 'array' ? type.items : type.values);
  if (!sift) return undefined;
  return (json, prefix, found) => {
    if (Array.isArray(json)) return json.map((item, index) => sift(item, `${prefix}${index}.`, found));
    if (!isObject(json)) return json;
    return Object.fromEntries(Object.entries(json).map(([key, item]) => [key, sift(item, `${prefix}${key}.`, found)]));
  };
}

function textOf(value: unknown): string {
  if (typeof value !== 'object') return String(value);
  if (value instanceof Date) return value.toJSON();
  try {
    return JSON.stringify(value, (_, inner) => (typeof inner === 'bigint' ? String(inner) : inner));
  } catch {
    return refuse('has an unknown field that nests too deep to be written as JSON', 'Leave it out.');
  }
}

/** Gives the map's own entries, and after them the unknown fields as texts. A null is left out. */
export function withGathered(own: object, found: readonly Found[], into: string): Record<string, unknown> {
  const gathered = new Map(Object.entries(own));
  for (const [path, value] of found) {
    if (value === null || value === undefined) continue;
    if (gathered.has(path)) refuse(`has two values for "${path.slice(0, 100)}" in ${into}`, 'Keep one of them.');
    gathered.set(path, textOf(value));
  }
  return Object.fromEntries(gathered);
}

/** Makes the function that takes an event's unknown fields out of its JSON, unless they are to be rejected. */
export function unknownFieldsHandler(record: RecordType, choice?: UnknownFields): (json: unknown) => unknown {
  if (!choice || choice.kind === 'reject') return (json) => json;
  const sift = recordSifter(record);
  if (choice.kind === 'ignore') return (json) => sift(json, '', []);
  const { into } = choice;
  const names = record.fields.map(({ name }) => name);
  const field = record.fields[names.indexOf(into)]!;
  const isRequired = field.default === undefined && field.type.type === 'map';
  return (json) => {
    const found: Found[] = [];
    const event = sift(json, '', found);
    if (!isObject(event) || (found.length === 0 && !isRequired)) return event;
    const ownKey = Object.keys(event).find((key) => matchName(key, names) === into) ?? into;
    const own = event[ownKey] ?? {};
    // The check against the schema names a value that is no map.
    if (!isObject(own)) return event;
    event[ownKey] = withGathered(own, found, into);
    return event;
  };
}

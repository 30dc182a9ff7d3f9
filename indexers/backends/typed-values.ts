// A decimal, and a keyword of a type such as citext or inet, is a text whose equality and order are its type's.
// Queries and results hold such a value as it is spelled. The built-in back ends store a key for it, which sorts as it does.
import { Incomputable } from '../../schema/incomputable.ts';
import { compareNatively } from '../../sql/compare.ts';
import { compareText } from '../../sql/text.ts';
import { BASIC_TYPES, BYTEA } from '../../sql/types/basic.ts';
import { typeOfPostgres } from '../../sql/types/catalog.ts';
import type { DataType } from '../../sql/values.ts';
import type { FilterValue, IndexField, Scalar } from './backend.ts';
import { isFilterable } from './field-values.ts';
import type { Bounds } from './selection.ts';

/** Each value of these types has one spelling, which sorts as the value does. The list is part of the stored format. */
const SORTED_AS_TEXT = ['name', 'uuid', 'macaddr', 'macaddr8', 'bit', 'varbit', 'time'];
const dataTypes = new WeakMap<IndexField, DataType>();

/** A document shows bytes in base64, and a query may also give them in hex, as Postgres prints them. */
const BYTES_IN_BASE64: DataType = {
  ...BYTEA,
  parse(text) {
    if (text.startsWith('\\x')) return BYTEA.parse!(text);
    const bytes = Buffer.from(text, 'base64');
    return bytes.toString('base64') === text ? `\\x${bytes.toString('hex')}` : undefined;
  },
  print: (value) => Buffer.from((value as string).slice(2), 'hex').toString('base64'),
};

export type Comparer = (a: FilterValue, b: FilterValue) => number;

/** Gives undefined for a field whose values are compared as they are. */
export function dataTypeOf(field: IndexField): DataType | undefined {
  if (field.type === 'decimal') return BASIC_TYPES.numeric;
  if (!field.postgres || field.type === 'number' || field.type === 'time' || !isFilterable(field)) return undefined;
  if (!dataTypes.has(field)) dataTypes.set(field, typeOfPostgres(field.postgres));
  const type = dataTypes.get(field)!;
  if (type === BYTEA) return BYTES_IN_BASE64;
  return type.order && type;
}

/** An enum is stored as its label and ordered by each query, because it can gain a label between two others. */
export function labelsOf(field: IndexField): readonly string[] | undefined {
  return field.postgres?.labels;
}

export function hasKey(field: IndexField): boolean {
  const type = dataTypeOf(field);
  return type !== undefined && !labelsOf(field) && !SORTED_AS_TEXT.includes(type.name);
}

/** Gives undefined for a text that is not of the field's type. */
export function keyOf(field: IndexField, text: string): string | undefined {
  const { parse, order } = dataTypeOf(field)!;
  try {
    const value = parse!(text);
    return value === undefined ? undefined : Buffer.from(order!.bytes(value), 'latin1').toString('hex');
  } catch (error) {
    if (error instanceof Incomputable) return undefined;
    throw error;
  }
}

/** Gives what a built-in back end stores for a value, and compares with. */
export function storedValue(field: IndexField, value: FilterValue): FilterValue {
  return hasKey(field) ? keyOf(field, value as string)! : value;
}

export function storedBounds(field: IndexField, bounds: Bounds): [string, FilterValue][] {
  return Object.entries(bounds).map(([name, value]) => [name, storedValue(field, value)]);
}

/** Finds, among a document's values, the one that has this key. */
export function spellingIn(field: IndexField, values: readonly Scalar[], key: string): Scalar {
  return values.find((value) => keyOf(field, String(value)) === key)!;
}

/** Gives a query's text as Postgres would print that value of the field, or undefined if it is not one. */
export function respelled(field: IndexField, text: string): string | undefined {
  const type = dataTypeOf(field);
  if (!type) return text;
  if (hasKey(field) && keyOf(field, text) === undefined) return undefined;
  const value = type.parse!(text);
  return value === undefined ? undefined : type.print(value);
}

export function compareValues(a: FilterValue, b: FilterValue): number {
  return typeof a === 'string' && typeof b === 'string' ? compareText(a, b) : compareNatively(a, b);
}

/** A label that the enum does not list comes after all others. */
export function comparerOf(field: IndexField): Comparer {
  const labels = labelsOf(field);
  if (labels) {
    const places = new Map<FilterValue, number>(labels.map((label, place) => [label, place]));
    return (a, b) => (places.get(a) ?? labels.length) - (places.get(b) ?? labels.length) || compareValues(a, b);
  }
  if (!hasKey(field)) return compareValues;
  const { parse, order } = dataTypeOf(field)!;
  return (a, b) => order!.compare(parse!(a as string)!, parse!(b as string)!);
}

/** Gives an enum's labels within the bounds, or undefined if the field is not an enum. */
export function labelsWithin(field: IndexField, bounds: Bounds): string[] | undefined {
  const compare = comparerOf(field);
  return labelsOf(field)?.filter((label) => isWithin(label, bounds, compare));
}

export function isWithin(value: FilterValue, bounds: Bounds, compare: Comparer): boolean {
  return Object.entries(bounds).every(([bound, other]) => {
    const order = compare(value, other);
    if (order === 0) return bound === 'gte' || bound === 'lte';
    return order > 0 ? bound === 'gt' || bound === 'gte' : bound === 'lt' || bound === 'lte';
  });
}

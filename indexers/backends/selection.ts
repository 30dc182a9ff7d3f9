// SQL as the built-in back ends are given it: checked against one generation, with every constant evaluated.
import type { Backend, Filter, FilterValue, GenerationSpec, IndexField, StoredDocument } from './backend.ts';
import type { BucketUnit } from './calendar.ts';

/** A field goes by its position among the generation's fields, and the document's id goes by this number. */
export const ID_FIELD = -1;
const ID: IndexField = { path: '_id', type: 'keyword' };

export const fieldAt = (fields: readonly IndexField[], number: number): IndexField => fields[number] ?? ID;

export type Bounds = Omit<Filter, 'field' | 'anyOf'>;
/** Each item of a LIKE pattern matches any run of characters, any one character, or one of those that it lists. */
export type Pattern = readonly ('run' | 'one' | readonly string[])[];

/** A condition is true or false, because the planner has dealt with NULL. A test of a field with no value is false. */
export type Condition =
  | { readonly kind: 'all' | 'any'; readonly parts: readonly Condition[] }
  | { readonly kind: 'not'; readonly part: Condition }
  | { readonly kind: 'present'; readonly field: number }
  /** A field within JSON has an array in this document. */
  | { readonly kind: 'array'; readonly field: number }
  | { readonly kind: 'in'; readonly field: number; readonly values: readonly FilterValue[] }
  | { readonly kind: 'range'; readonly field: number; readonly bounds: Bounds }
  | { readonly kind: 'like'; readonly field: number; readonly pattern: Pattern }
  /** Every word must be in `field`, or in any of the text fields if `field` is not given. */
  | { readonly kind: 'match'; readonly field?: number; readonly words: readonly string[] };

export const all = (...parts: Condition[]): Condition => (parts.length === 1 ? parts[0]! : { kind: 'all', parts });
export const any = (...parts: Condition[]): Condition => (parts.length === 1 ? parts[0]! : { kind: 'any', parts });
export const not = (part: Condition): Condition => (part.kind === 'not' ? part.part : { kind: 'not', part });
export const isAlways = (condition: Condition): boolean => condition.kind === 'all' && condition.parts.length === 0;

export function testsIn(condition: Condition): Exclude<Condition, { kind: 'all' | 'any' | 'not' }>[] {
  if ('parts' in condition) return condition.parts.flatMap(testsIn);
  return condition.kind === 'not' ? testsIn(condition.part) : [condition];
}

/** Turns a search's filters into a condition. */
export function conditionOf(filters: readonly Filter[]): Condition {
  const each = filters.map(({ field, anyOf, ...bounds }): Condition => {
    if (!anyOf) return { kind: 'range', field, bounds };
    const hasValue: Condition = { kind: 'in', field, values: anyOf.filter((value) => value !== null) };
    return anyOf.includes(null) ? any(hasValue, not({ kind: 'present', field })) : hasValue;
  });
  return all(...each);
}

export interface Order {
  readonly field: number;
  readonly isDescending: boolean;
  readonly hasNullsFirst: boolean;
}

/** Asks for documents. Those that `order` does not tell apart come in the order of their ids. */
export interface Selection {
  /** If this is given, the back end may leave every other field null. */
  readonly fields?: readonly number[];
  readonly where: Condition;
  readonly order: readonly Order[];
  readonly limit: number;
  readonly offset: number;
  /** It identifies the caller, whose queries a store with replicas should send to the same replica. */
  readonly session: string;
}

export interface Key {
  readonly field: number;
  /** This groups by date_trunc of the field. The key of a time outside CALENDAR_MICROS is null. */
  readonly bucket?: { readonly unit: BucketUnit; readonly timeZone: string };
}

export type Measure =
  | { readonly name: 'rows'; readonly field?: undefined }
  | { readonly name: 'count' | 'distinct' | 'sum' | 'avg' | 'min' | 'max'; readonly field: number };

/** In `having` and `order`, a field's number is a place in the group. */
export interface Grouping extends Selection {
  readonly keys: readonly Key[];
  readonly measures: readonly Measure[];
  readonly having: Condition;
}

/** Describes a key's or a measure's values as if they were a field's. For a sum or a count, `path` serves only in errors. */
export function typeOfTerm(fields: readonly IndexField[], term: Key | Measure): IndexField {
  const field = fieldAt(fields, term.field ?? ID_FIELD);
  // A bucket is an instant, whatever the type of its column.
  if (!('name' in term)) return term.bucket ? { ...field, postgres: undefined } : field;
  if (term.name === 'min' || term.name === 'max') return { ...field, mayBeMany: undefined };
  if (term.name !== 'sum' && term.name !== 'avg') return { path: 'count', type: 'number', isWhole: true };
  return { path: term.name, type: field.type, isWhole: term.name === 'sum' && field.isWhole };
}

/** A group holds the values of its keys, followed by those of its measures. */
export type Group = readonly (FilterValue | null)[];

/** Both methods give undefined until the generation is ready. */
export interface SqlBackend extends Backend {
  selectRows(
    generation: GenerationSpec,
    selection: Selection,
    signal: AbortSignal,
  ): Promise<readonly StoredDocument[] | undefined>;
  selectGroups(
    generation: GenerationSpec,
    grouping: Grouping,
    signal: AbortSignal,
  ): Promise<readonly Group[] | undefined>;
}

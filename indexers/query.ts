import { EvertError } from '../base/errors.ts';
import { matchName, suggest } from '../base/nearest.ts';
import type { JsonObject } from '../schema/to-json.ts';
import type { Definition } from './definition.ts';
import { type FilterValue, filterValue, type Scalar } from './field-values.ts';
import { queryTokens } from './tokens.ts';

export interface SearchOptions {
  /** Fields that must equal these values. */
  readonly filter?: Readonly<Record<string, Scalar>>;
  readonly limit?: number;
  readonly offset?: number;
}

export interface SearchResult {
  readonly total: number;
  readonly hits: readonly { readonly id: string; readonly doc: JsonObject }[];
}

/** A search that has been checked against one generation. */
export interface Query {
  /** All must be in the document. Undefined for blank text, which matches everything. */
  readonly words: readonly string[] | undefined;
  readonly filters: readonly { readonly field: number; readonly value: FilterValue }[];
  readonly limit: number;
  readonly offset: number;
}

const TEXT_LENGTH_MAX = 1000;
const LIMIT_MAX = 10_000;
const OFFSET_MAX = 1_000_000;

function misuse(problem: string, fix: string): EvertError {
  return new EvertError('BAD_USAGE', problem, fix);
}

function within(name: string, value: number, most: number): number {
  if (Number.isInteger(value) && value >= 0 && value <= most) return value;
  throw misuse(`${name} is not a whole number from 0 to ${most}`, 'Correct it, or narrow the search with a filter.');
}

export function checkQuery(index: string, { fields }: Definition, text: string, options: SearchOptions): Query {
  if (text.length > TEXT_LENGTH_MAX)
    throw misuse(`the text is longer than ${TEXT_LENGTH_MAX} characters`, 'Shorten it.');
  const words = text.trim() === '' ? undefined : [...new Set(queryTokens(text))];
  const filterable = fields.flatMap(({ path, type }) => (type === 'text' ? [] : [path]));
  if (words && filterable.length === fields.length) {
    throw misuse(
      `index ${index} has no text field to search`,
      `Leave the text blank, and filter on ${filterable.join(', ')}.`,
    );
  }
  const filters = Object.entries(options.filter ?? {}).map(([name, given]) => {
    const path = matchName(name, filterable);
    if (path === undefined)
      throw misuse(`index ${index} has no field "${name}" to filter on`, suggest(name, filterable));
    const field = fields.findIndex((other) => other.path === path);
    const { type } = fields[field]!;
    const value = filterValue(type, given);
    if (value === undefined) throw misuse(`the filter on ${path} is not a ${type}`, 'Correct the value.');
    return { field, value };
  });
  return {
    words,
    filters,
    limit: within('limit', options.limit ?? 10, LIMIT_MAX),
    offset: within('offset', options.offset ?? 0, OFFSET_MAX),
  };
}

/** From `FIELD=VALUE`, as a command line or a URL gives it. */
export function parseFilters(texts: readonly string[]): Record<string, string> {
  const filters = new Map<string, string>();
  for (const text of texts) {
    const [, field, value] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
    if (field === undefined || value === undefined) throw misuse('a filter has no "="', 'Write FIELD=VALUE.');
    if (filters.has(field)) throw misuse(`there are two filters on ${field}`, 'Keep one of them.');
    filters.set(field, value);
  }
  return Object.fromEntries(filters);
}

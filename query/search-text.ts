// Parses a search's options from the text of a command line or a URL.
import { misuse, type Range, type SearchOptions } from './search.ts';

const BOUND_OF: Readonly<Record<string, keyof Range>> = { '>': 'gt', '>=': 'gte', '<': 'lt', '<=': 'lte' };

/** A field has either a list of values or one range, in which each bound is given once. */
function conflicts(earlier: string[] | Range, bound: keyof Range | undefined): boolean {
  if (Array.isArray(earlier)) return bound !== undefined;
  return bound === undefined || bound in earlier;
}

/** Parses `FIELD=VALUE`, and ranges such as `FIELD>=VALUE`. Several values for one field are alternatives. */
export function parseFilters(texts: readonly string[]): SearchOptions['filter'] {
  const filters = new Map<string, string[] | Range>();
  for (const text of texts) {
    const [, field, sign = '', value = ''] = /^\s*([^=<>\s]+)\s*(=|[<>]=?)(.*)$/s.exec(text) ?? [];
    if (field === undefined) throw misuse('a filter has no "="', 'Write FIELD=VALUE, or use one of <, <=, > and >=.');
    const bound = BOUND_OF[sign];
    const earlier = filters.get(field);
    if (earlier && conflicts(earlier, bound))
      throw misuse(`the filters on ${field} do not go together`, 'Give it values, or one range.');
    filters.set(field, bound ? { ...earlier, [bound]: value } : [...((earlier as string[]) ?? []), value]);
  }
  return Object.fromEntries(filters);
}

/** Parses `FIELD:INTERVAL`. */
export function parseHistogram(text: string | undefined, timeZone: string | undefined): SearchOptions['histogram'] {
  if (text === undefined && timeZone !== undefined) throw misuse('a time zone is only for a histogram', 'Ask for one.');
  if (text === undefined) return undefined;
  const [field = '', ...interval] = text.split(':');
  return { field, interval: interval.join(':') || 'day', timeZone };
}

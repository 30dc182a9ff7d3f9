// A search's options, as a command line or a URL gives them.
import { misuse, type Range, type SearchOptions } from './search.ts';

const BOUND_OF: Readonly<Record<string, keyof Range>> = { '>': 'gt', '>=': 'gte', '<': 'lt', '<=': 'lte' };

/** From `FIELD=VALUE`, of which any for one field will do, and `FIELD>=VALUE` and the like. */
export function parseFilters(texts: readonly string[]): SearchOptions['filter'] {
  const filters = new Map<string, string[] | Range>();
  for (const text of texts) {
    const [, field, sign = '', value = ''] = /^\s*([^=<>\s]+)\s*(=|[<>]=?)(.*)$/s.exec(text) ?? [];
    if (field === undefined) throw misuse('a filter has no "="', 'Write FIELD=VALUE, or use one of <, <=, > and >=.');
    const [bound, earlier] = [BOUND_OF[sign], filters.get(field)];
    if (earlier && (Array.isArray(earlier) ? bound : !bound || bound in earlier))
      throw misuse(`the filters on ${field} do not go together`, 'Give it values, or one range.');
    filters.set(field, bound ? { ...earlier, [bound]: value } : [...((earlier as string[]) ?? []), value]);
  }
  return Object.fromEntries(filters);
}

/** From `FIELD:INTERVAL`. */
export function parseHistogram(text: string | undefined, timeZone: string | undefined): SearchOptions['histogram'] {
  if (text === undefined && timeZone !== undefined) throw misuse('a time zone is only for a histogram', 'Ask for one.');
  if (text === undefined) return undefined;
  const [field = '', ...interval] = text.split(':');
  return { field, interval: interval.join(':') || 'day', timeZone };
}

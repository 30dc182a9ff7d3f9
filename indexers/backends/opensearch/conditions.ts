// A condition as the engine's JSON. Users' text is only ever a value in it, or escaped.
import type { GenerationSpec, IndexField } from '../backend.ts';
import type { Condition, Pattern } from '../selection.ts';
import { periodOf } from '../time-series.ts';
import { ALL_WORDS, exactAt, wordsOf } from './mapping.ts';

/** The last that a date field holds. */
const DATE_MS_MAX = 253_402_300_799_999;

/** In Lucene's syntax, where a backslash before a letter means a class. */
function regexpOf(pattern: Pattern): string {
  const oneOf = (choice: readonly string[]): string =>
    choice.length > 1 ? `[${choice.join('')}]` : choice[0]!.replace(/[ -/:-@[-`{-~]/, '\\$&');
  return pattern.map((part) => (part === 'run' ? '.*' : part === 'one' ? '.' : oneOf(part))).join('');
}

function clauseOf(fields: readonly IndexField[], condition: Condition): object {
  const each = (parts: readonly Condition[]): object[] => parts.map((part) => clauseOf(fields, part));
  switch (condition.kind) {
    case 'all':
      return condition.parts.length > 0 ? { bool: { filter: each(condition.parts) } } : { match_all: {} };
    case 'any':
      return condition.parts.length > 0 ? { bool: { should: each(condition.parts) } } : { match_none: {} };
    case 'not':
      return { bool: { must_not: each([condition.part]) } };
    case 'present':
      return { exists: { field: exactAt(fields, condition.field) } };
    case 'in':
      return { terms: { [exactAt(fields, condition.field)]: condition.values } };
    case 'range':
      return { range: { [exactAt(fields, condition.field)]: condition.bounds } };
    case 'like':
      return { regexp: { [exactAt(fields, condition.field)]: { value: regexpOf(condition.pattern), flags: 'NONE' } } };
    case 'match': {
      const field = condition.field === undefined ? ALL_WORDS : wordsOf(condition.field);
      return { bool: { filter: condition.words.map((word) => ({ term: { [field]: word } })) } };
    }
  }
}

/** In a time series it also gives the period on the date field, by which the engine passes over shards. */
export function filtersOf({ fields, timeSeries }: GenerationSpec, condition: Condition): object[] {
  const own = clauseOf(fields, condition);
  if (!timeSeries) return [own];
  const { fromMs, toMs } = periodOf(condition, timeSeries.field);
  const [gte, lte] = [fromMs, toMs].map((ms) => Math.max(0, Math.min(DATE_MS_MAX, ms)));
  return [own, { range: { [fields[timeSeries.field]!.path]: { gte, lte, format: 'epoch_millis' } } }];
}

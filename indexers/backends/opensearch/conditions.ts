// Writes a condition as the engine's JSON. Users' text is only ever a value in it, or escaped.
import type { GenerationSpec, IndexField } from '../backend.ts';
import { type Condition, fieldAt, type Pattern } from '../selection.ts';
import { periodOf } from '../time-series.ts';
import { storedBounds, storedValue } from '../typed-values.ts';
import { ALL_WORDS, arrayMarkOf, exactAt, spelledAt, wordsOf } from './mapping.ts';

/** The last millisecond of the year 9999, which is the latest time that a date field holds. */
const DATE_MS_MAX = 253_402_300_799_999;

const WILDCARDS = { run: '.*', one: '.' } as const;

/** Only punctuation is escaped, because in Lucene's syntax a backslash before a letter means a character class. */
function regexpOf(pattern: Pattern): string {
  const oneOf = (choice: readonly string[]): string =>
    choice.length > 1 ? `[${choice.join('')}]` : choice[0]!.replace(/[ -/:-@[-`{-~]/, '\\$&');
  return pattern.map((piece) => (typeof piece === 'string' ? WILDCARDS[piece] : oneOf(piece))).join('');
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
    case 'array':
      return { exists: { field: arrayMarkOf(condition.field) } };
    case 'in': {
      const values = condition.values.map((value) => storedValue(fieldAt(fields, condition.field), value));
      return { terms: { [exactAt(fields, condition.field)]: values } };
    }
    case 'range': {
      const bounds = storedBounds(fieldAt(fields, condition.field), condition.bounds);
      return { range: { [exactAt(fields, condition.field)]: Object.fromEntries(bounds) } };
    }
    case 'like':
      return {
        regexp: { [spelledAt(fields, condition.field)]: { value: regexpOf(condition.pattern), flags: 'NONE' } },
      };
    case 'match': {
      const field = condition.field === undefined ? ALL_WORDS : wordsOf(condition.field);
      return { bool: { filter: condition.words.map((word) => ({ term: { [field]: word } })) } };
    }
  }
}

/** In a time series it adds a range on the date field, which lets the engine skip the shards outside it. */
export function filtersOf({ fields, timeSeries }: GenerationSpec, condition: Condition): object[] {
  const own = clauseOf(fields, condition);
  if (!timeSeries) return [own];
  const { fromMs, toMs } = periodOf(condition, timeSeries.field);
  const [gte, lte] = [fromMs, toMs].map((ms) => Math.max(0, Math.min(DATE_MS_MAX, ms)));
  return [own, { range: { [fields[timeSeries.field]!.path]: { gte, lte, format: 'epoch_millis' } } }];
}

// Matches a name that a user has typed against the valid ones.
import { distance } from 'fastest-levenshtein';

const LISTED_MAX = 12;

/** Advice for a name that is not valid. It gives the nearest valid name, and lists them all if they are few. */
export function suggest(word: string, valid: Iterable<string>): string {
  const typed = word.slice(0, 200).toLowerCase();
  const choices = [...valid];
  const [nearest] = choices
    .map((choice) => ({ choice, edits: distance(typed, choice.toLowerCase()) }))
    .sort((a, b) => a.edits - b.edits);
  if (!nearest) return 'There is none to choose from: declare one first.';
  const listed = choices.length > 1 && choices.length <= LISTED_MAX ? ` Valid here: ${choices.join(', ')}.` : '';
  return `Did you mean "${nearest.choice}"?${listed}`;
}

/** Finds the valid name that equals `word`, or else the only one that differs from it in letter case alone. */
export function matchName(word: string, valid: readonly string[]): string | undefined {
  if (valid.includes(word)) return word;
  const alike = valid.filter((name) => name.toLowerCase() === word.toLowerCase());
  return alike.length === 1 ? alike[0] : undefined;
}

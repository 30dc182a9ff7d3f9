import { distance } from 'fastest-levenshtein';

const LISTED_MAX = 12;

/** Advice for a word that is not one of the valid ones: the nearest of them, and the choice when it is short. */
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

/** The name as it is spelled among the valid ones: itself, or the only one that differs in letter case alone. */
export function matchName(word: string, valid: readonly string[]): string | undefined {
  if (valid.includes(word)) return word;
  const alike = valid.filter((name) => name.toLowerCase() === word.toLowerCase());
  return alike.length === 1 ? alike[0] : undefined;
}

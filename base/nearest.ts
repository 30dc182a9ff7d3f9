// Matches a name that a user has typed against the valid ones.
import { distance } from 'fastest-levenshtein';

const LISTED_MAX = 12;

/** The valid name that a word is probably a misspelling or a part of. It gives undefined if none is that near. */
export function nearestName(word: string, valid: Iterable<string>): string | undefined {
  const typed = word.slice(0, 200).toLowerCase();
  const near = [...valid].flatMap((name) => {
    const lower = name.toLowerCase();
    const edits = distance(typed, lower);
    const shorter = Math.min(typed.length, lower.length);
    // Two swapped letters count as two edits, which in a short word is as far as another word.
    const hasSameLetters = [...typed].sort().join() === [...lower].sort().join();
    const isMisspelt = edits <= Math.max(1, Math.floor(shorter / 3)) || (hasSameLetters && edits <= 2);
    const isPart = shorter >= 3 && (lower.includes(typed) || typed.includes(lower));
    const isMisspeltStart = typed.length >= 4 && distance(typed, lower.slice(0, typed.length)) <= 1;
    return isMisspelt || isPart || isMisspeltStart ? { name, edits } : [];
  });
  return near.sort((a, b) => a.edits - b.edits)[0]?.name;
}

/** Advice for a name that is not valid. It gives a valid name that is near, and lists them all if they are few. */
export function suggest(word: string, valid: Iterable<string>): string {
  const choices = [...valid];
  if (choices.length === 0) return 'There is none to choose from: declare one first.';
  const nearest = nearestName(word, choices);
  const more = choices.length > LISTED_MAX ? ` and ${choices.length - LISTED_MAX} more` : '';
  const listed = `Valid here: ${choices.slice(0, LISTED_MAX).join(', ')}${more}.`;
  if (nearest === undefined) return listed;
  return choices.length > 1 && !more ? `Did you mean "${nearest}"? ${listed}` : `Did you mean "${nearest}"?`;
}

/** Finds the valid name that equals `word`, or else the only one that differs from it in letter case alone. */
export function matchName(word: string, valid: readonly string[]): string | undefined {
  if (valid.includes(word)) return word;
  const alike = valid.filter((name) => name.toLowerCase() === word.toLowerCase());
  return alike.length === 1 ? alike[0] : undefined;
}

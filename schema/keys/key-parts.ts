// How the parts of a key make its text. A key of one part is that part's text, and one of several is a JSON array.

/** The key whose one part is null. Postgres allows this character in no text. */
export const NULL_KEY = '\0';

export function keyOfParts(parts: readonly (string | null)[]): string {
  return parts.length === 1 ? (parts[0] ?? NULL_KEY) : JSON.stringify(parts);
}

/** `key` must have been made by `keyOfParts` from `count` parts. */
export function partsOfKey(key: string, count: number): (string | null)[] {
  return count === 1 ? [key === NULL_KEY ? null : key] : JSON.parse(key);
}

/** For a text from outside. It gives undefined unless the text is a key of `count` parts, none of them null. */
export function parseKey(key: string, count: number): string[] | undefined {
  if (count === 1) return [key];
  try {
    const parts: unknown = JSON.parse(key);
    const isKey = Array.isArray(parts) && parts.length === count && parts.every((part) => typeof part === 'string');
    return isKey ? parts : undefined;
  } catch {
    return undefined;
  }
}

/** The text that every longer key with these first parts starts with. */
export function keyPrefix(firstParts: readonly string[]): string {
  return firstParts.length === 0 ? '' : `${JSON.stringify(firstParts).slice(0, -1)},`;
}

// JSON.parse keeps the last value of a key that an object has twice, and says nothing of the first.

const QUOTE = '"'.charCodeAt(0);
const SPACE = ' '.charCodeAt(0);
const STRING_OR_BRACE = /("(?:[^"\\]|\\.)*")(\s*:)?|[{}]/g;

function countKeys(json: unknown): number {
  if (typeof json !== 'object' || json === null) return 0;
  let count = 0;
  if (Array.isArray(json)) for (const item of json) count += countKeys(item);
  else for (const key in json) count += 1 + countKeys((json as Record<string, unknown>)[key]);
  return count;
}

/** Counts the colons that may end a key. A few within strings count too, so it is never too low. */
function countKeysAtMost(text: string): number {
  let count = 0;
  for (let at = text.indexOf(':'); at >= 0; at = text.indexOf(':', at + 1)) {
    const before = text.charCodeAt(at - 1);
    if (before === QUOTE || before <= SPACE) count++;
  }
  return count;
}

/** Finds a key that one object has twice. `json` is what the text was parsed to. */
export function repeatedKey(text: string, json: unknown): string | undefined {
  // The counts agree for nearly every event, which spares it the slow search.
  if (countKeysAtMost(text) === countKeys(json)) return undefined;
  const open: Set<string>[] = [];
  for (const [token, string, colon] of text.matchAll(STRING_OR_BRACE)) {
    if (token === '{') open.push(new Set());
    else if (token === '}') open.pop();
    else if (colon) {
      const key: string = JSON.parse(string!);
      if (open.at(-1)!.has(key)) return key;
      open.at(-1)!.add(key);
    }
  }
  return undefined;
}

// Finds the parts of a JSON text without parsing it, so that a number keeps its digits and a `json` its spelling.
import { fail } from '../schema/incomputable.ts';

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{}]|[^\s,:[\]{}"]+/g;

export type JsonKind = 'object' | 'array' | 'string' | 'number' | 'boolean' | 'null';

const KINDS: Readonly<Record<string, JsonKind>> = {
  '{': 'object',
  '[': 'array',
  '"': 'string',
  t: 'boolean',
  f: 'boolean',
  n: 'null',
};

export function jsonKind(json: string): JsonKind {
  return KINDS[json.trimStart().charAt(0)] ?? 'number';
}

/** Gives the texts of an array's items, or of an object's keys and values in turn. */
export function jsonParts(json: string): string[] {
  const parts: string[] = [];
  let depth = 0;
  let start = 0;
  for (const { 0: token, index } of json.matchAll(TOKEN)) {
    if (depth === 1) start = index;
    if (token === '[' || token === '{') depth++;
    else if (token === ']' || token === '}') depth--;
    if (depth === 1 && start > 0) parts.push(json.slice(start, index + token.length));
  }
  return parts;
}

function unquoted(json: string): string {
  if (!json.includes('\\')) return json.trim().slice(1, -1);
  try {
    return JSON.parse(json);
  } catch {
    return fail('a text is not valid JSON');
  }
}

/** Of two entries with one key, the last counts. */
export function jsonMember(json: string, key: string): string | null {
  if (jsonKind(json) !== 'object') return null;
  const parts = jsonParts(json);
  for (let at = parts.length - 2; at >= 0; at -= 2) if (unquoted(parts[at]!) === key) return parts[at + 1]!;
  return null;
}

/** A negative index counts from the end. */
export function jsonItem(json: string, index: number): string | null {
  return jsonKind(json) === 'array' ? (jsonParts(json).at(index) ?? null) : null;
}

/** Does what `#>` does. A key that is a whole number is also an index of an array. */
export function jsonAt(json: string, keys: readonly (string | null)[]): string | null {
  let found: string | null = json.trim();
  for (const key of keys) {
    if (found === null || key === null) return null;
    const isIndex: boolean = jsonKind(found) === 'array' && /^\s*[+-]?\d+$/.test(key);
    found = isIndex ? jsonItem(found, Number(key)) : jsonMember(found, key);
  }
  return found;
}

/** Gives a value as `->>` does: a string without its quotes, and JSON's null as NULL. */
export function jsonAsText(json: string | null): string | null {
  if (json === null || json === 'null') return null;
  return jsonKind(json) === 'string' ? unquoted(json) : json;
}

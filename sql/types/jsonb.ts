// Postgres's `jsonb`: JSON whose numbers are exact, and whose keys are kept shortest first.
import { Decimal } from '../../schema/decimal.ts';
import { fail } from '../../schema/incomputable.ts';
import { orderedBytes } from '../../schema/keys/ordered-bytes.ts';
import { compareText } from '../text.ts';
import { orderByBytes, type TextRules } from './held-as-text.ts';
import { parseNumeric } from './numbers.ts';
import { textBytes } from './strings.ts';

export type Jsonb = null | boolean | string | Decimal | Jsonb[] | Map<string, Jsonb>;

const DEPTH_MAX = 1000;
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{}]|[^\s,:[\]{}"]+/g;

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** Of two entries with one key, the last is kept. */
export function jsonbObject(entries: readonly (readonly [string, Jsonb])[]): Map<string, Jsonb> {
  return new Map(entries.toSorted(([a], [b]) => Buffer.byteLength(a) - Buffer.byteLength(b) || compareText(a, b)));
}

/** Gives undefined for a text that is not JSON. JSON.parse only checks the text, because it would round the numbers. */
export function parseJsonb(text: string): Jsonb | undefined {
  if (!isJson(text)) return undefined;
  const tokens = text.match(TOKEN)!;
  let at = 0;
  const next = (depth: number): Jsonb => {
    if (depth > DEPTH_MAX) fail(`a JSON value nests more than ${DEPTH_MAX} deep`);
    const token = tokens[at++]!;
    if (/^[-\d]/.test(token)) return parseNumeric(token) ?? fail('a number in JSON is out of range');
    if (token !== '[' && token !== '{') return JSON.parse(token);
    const items: Jsonb[] = [];
    while (tokens[at] !== ']' && tokens[at] !== '}') items.push(next(depth + 1));
    at++;
    if (token === '[') return items;
    return jsonbObject(items.flatMap((key, index) => (index % 2 ? [] : [[key as string, items[index + 1]!] as const])));
  };
  return next(0);
}

export function readJsonb(text: string): Jsonb {
  const value = parseJsonb(text);
  return value === undefined ? fail('a text is not valid JSON') : value;
}

export function jsonbText(value: Jsonb): string {
  if (Array.isArray(value)) return `[${value.map(jsonbText).join(', ')}]`;
  if (value instanceof Map)
    return `{${[...value].map(([key, item]) => `${JSON.stringify(key)}: ${jsonbText(item)}`).join(', ')}}`;
  return value instanceof Decimal ? String(value) : JSON.stringify(value);
}

/** The order is null, strings, numbers, booleans, arrays and objects. A container with fewer items comes first. */
function nestedBytes(value: Jsonb): string {
  if (value === null) return '1';
  if (typeof value === 'string') return `2${textBytes(value)}`;
  if (value instanceof Decimal) return `3${orderedBytes(value)}`;
  if (typeof value === 'boolean') return `4${Number(value)}`;
  if (Array.isArray(value)) return `5${orderedBytes(BigInt(value.length))}${value.map(nestedBytes).join('')}`;
  const entries = [...value].map(([key, item]) => textBytes(key) + nestedBytes(item));
  return `6${orderedBytes(BigInt(value.size))}${entries.join('')}`;
}

function jsonbBytes(text: string): string {
  const value = readJsonb(text);
  // Postgres puts an empty array before everything else, but only at the top level.
  return Array.isArray(value) && value.length === 0 ? '0' : nestedBytes(value);
}

export const JSON_RULES: Readonly<Record<string, TextRules>> = {
  json: { parse: (text) => (isJson(text) ? text : undefined) },
  jsonb: {
    parse: (text) => {
      const value = parseJsonb(text);
      const printed = value === undefined ? undefined : jsonbText(value);
      // A jsonb cannot hold a NUL, or half of a surrogate pair. JSON.stringify writes both as escapes.
      return /\\u(0000|d[89a-f])/.test(printed?.replaceAll('\\\\', '') ?? '') ? undefined : printed;
    },
    order: orderByBytes(jsonbBytes, false),
  },
};

import { isMapping } from '../base/mapping.ts';

const PIECE_LENGTH = 2 ** 16;

/**
 * Gives a value's JSON. A long one comes as pieces of bytes, which are made from its lists item by item. As one text it
 * would be copied twice more, and the copies would stay in memory until the next full collection.
 */
export function jsonBody(value: unknown): string | Buffer[] {
  if (!isMapping(value) || 'toJSON' in value) return JSON.stringify(value);
  const pieces: Buffer[] = [];
  let text = '{';
  let separator = '';
  for (const [key, member] of Object.entries(value)) {
    const start: string | undefined = Array.isArray(member) ? '[' : JSON.stringify(member);
    if (start === undefined) continue;
    text += `${separator}${JSON.stringify(key)}:${start}`;
    separator = ',';
    if (!Array.isArray(member)) continue;
    for (const [at, item] of member.entries()) {
      text += `${at > 0 ? ',' : ''}${JSON.stringify(item) ?? 'null'}`;
      if (text.length < PIECE_LENGTH) continue;
      pieces.push(Buffer.from(text));
      text = '';
    }
    text += ']';
  }
  return pieces.length === 0 ? `${text}}` : [...pieces, Buffer.from(`${text}}`)];
}

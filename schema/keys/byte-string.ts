// Bytes held in a string, as LevelDB's keys are passed around.
import { Span } from '../../base/bytes.ts';

/** A string with one character for each byte. It can be a map's key, and it compares as LevelDB's keys do. */
export type Bytes = string;

const isAscii = (text: string): boolean => Buffer.byteLength(text) === text.length;

/** Encodes a text as UTF-8. */
export function toBytes(text: string): Bytes {
  return isAscii(text) ? text : Span.of(text).text('latin1');
}

/** Decodes UTF-8. */
export function fromBytes(bytes: Bytes): string {
  return isAscii(bytes) ? bytes : Buffer.from(bytes, 'latin1').toString();
}

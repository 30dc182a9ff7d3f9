// The types of text, and enums.
import { fail } from '../../schema/incomputable.ts';
import { orderedBytes } from '../../schema/keys/ordered-bytes.ts';
import { changeCase, compareText } from '../text.ts';
import type { Order } from '../values.ts';
import { orderByBytes, type TextRules } from './held-as-text.ts';

const NAME_BYTES_MAX = 63;

/** An event's text may hold a NUL, which would end the bytes early. The escapes keep the order. */
export function textBytes(text: string): string {
  return orderedBytes(text.replaceAll('\x01', '\x01\x02').replaceAll('\0', '\x01\x01'));
}

export function withoutPadding(text: string): string {
  let end = text.length;
  while (text[end - 1] === ' ') end--;
  return text.slice(0, end);
}

function orderByFolded(fold: (text: string) => string): Order {
  return {
    compare: (a, b) => compareText(fold(a as string), fold(b as string)),
    key: (value) => fold(value as string),
    bytes: (value) => textBytes(fold(value as string)),
    hasOneSpelling: false,
  };
}

export const TEXT_ORDER: Order = { ...orderByFolded(String), hasOneSpelling: true };

function parseName(text: string): string {
  const { read } = new TextEncoder().encodeInto(text, new Uint8Array(NAME_BYTES_MAX));
  return text.slice(0, read);
}

/** The type "char" is one byte, which is printed in octal if it is not ASCII. */
function byteOf(text: string): number {
  return /^\\[0-3][0-7]{2}$/.test(text) ? Number.parseInt(text.slice(1), 8) : (Buffer.from(text)[0] ?? 0);
}

function parseByte(text: string): string {
  const byte = byteOf(text);
  if (byte === 0) return '';
  return byte < 128 ? String.fromCharCode(byte) : `\\${byte.toString(8)}`;
}

export const STRING_RULES: Readonly<Record<string, TextRules>> = {
  text: { parse: String, order: TEXT_ORDER },
  varchar: { parse: String, order: TEXT_ORDER },
  name: { parse: parseName, order: TEXT_ORDER },
  bpchar: { name: 'char', parse: String, order: orderByFolded(withoutPadding), toText: withoutPadding },
  char: { name: '"char"', parse: parseByte, order: orderByBytes((text) => String.fromCharCode(byteOf(text)), true) },
};

export const CITEXT_RULES: TextRules = {
  parse: String,
  order: orderByFolded((text) => changeCase(text, 'toLowerCase')),
};

export const ASCII_CITEXT_RULES: TextRules = {
  parse: String,
  order: orderByFolded((text) => text.replace(/[A-Z]+/g, (run) => run.toLowerCase())),
};

export const LTREE_RULES: TextRules = {
  parse: (text) => (/^([\p{L}\p{N}_-]+(\.[\p{L}\p{N}_-]+)*)?$/u.test(text) ? text : undefined),
  order: orderByBytes((text) => orderedBytes(text.replaceAll('.', '\x01')), true),
};

export function enumRules(labels: readonly string[]): TextRules {
  const places = new Map(labels.map((label, place) => [label, place]));
  const placeOf = (label: unknown): number =>
    places.get(label as string) ??
    fail("an enum has a label that its schema does not list, so the label's place is unknown");
  return {
    parse: (text) => (places.has(text) ? text : undefined),
    order: {
      compare: (a, b) => (a === b ? 0 : placeOf(a) - placeOf(b)),
      key: String,
      bytes: (value) => orderedBytes(BigInt(placeOf(value))),
      hasOneSpelling: true,
    },
  };
}

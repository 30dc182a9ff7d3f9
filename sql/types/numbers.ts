// Reads and prints numbers as Postgres does.
import { Decimal } from '../../schema/decimal.ts';
import { orderedBytes } from '../../schema/keys/ordered-bytes.ts';
import { orderByBytes, type TextRules } from './held-as-text.ts';

export function parseInteger(text: string, bits: number): bigint | undefined {
  if (!/^\s*[+-]?\d{1,100}\s*$/.test(text)) return undefined;
  const value = BigInt(text);
  return value === BigInt.asIntN(bits, value) ? value : undefined;
}

function parseNonFinite(text: string): number | undefined {
  if (/^\s*[+-]?nan\s*$/i.test(text)) return NaN;
  if (/^\s*[+-]?(inf|infinity)\s*$/i.test(text)) return text.includes('-') ? -Infinity : Infinity;
  return undefined;
}

export function parseNumeric(text: string): Decimal | undefined {
  // A captured value is plain digits, and may have more of them than `Decimal.parse` allows.
  const [, whole, fraction = ''] = /^(-?\d{1,131072})(?:\.(\d{1,16383}))?$/.exec(text) ?? [];
  if (whole !== undefined) return new Decimal(BigInt(whole + fraction), fraction.length);
  const nonFinite = parseNonFinite(text);
  return nonFinite === undefined ? Decimal.parse(text) : Decimal.ofNonFinite(nonFinite);
}

/** A number that is too large or too small for the type is not valid, as in Postgres. */
export function parseFloating(text: string, narrow: (value: number) => number = Number): number | undefined {
  const exact = parseNumeric(text);
  if (!exact || exact.nonFinite !== undefined) return exact?.nonFinite;
  const value = narrow(Number(text));
  return Number.isFinite(value) && (value !== 0 || exact.unscaled === 0n) ? value : undefined;
}

export function doubleText(value: number, plainBelow = 1e15): string {
  if (Object.is(value, -0)) return '-0';
  const size = Math.abs(value);
  const isPlain = size === 0 || !Number.isFinite(size) || (size >= 1e-4 && size < plainBelow);
  // Postgres writes an exponent with at least two digits.
  return isPlain ? String(value) : value.toExponential().replace(/e([+-])(\d)$/, 'e$10$2');
}

/** Prints the fewest digits that are read back as the same `real`. */
export function realText(value: number): string {
  if (value === 0 || !Number.isFinite(value)) return doubleText(value);
  let digits = 1;
  while (digits < 9 && Math.fround(Number(value.toPrecision(digits))) !== value) digits++;
  return doubleText(Number(value.toPrecision(digits)), 1e6);
}

export function numericKey(value: Decimal): string {
  const text = String(value);
  if (value.scale === 0) return text;
  let end = text.length;
  while (text[end - 1] === '0') end--;
  return text.slice(0, text[end - 1] === '.' ? end - 1 : end);
}

function parseOid(text: string): string | undefined {
  const value = parseInteger(text, 33);
  return value === undefined || value < -(2n ** 31n) ? undefined : String(BigInt.asUintN(32, value));
}

/** Capture prints money in the locale C, as in -$1,234.50. */
function parseMoney(text: string): string | undefined {
  const plain = text.replace(/[$,\s]/g, '').replace(/^\((.*)\)$/, '-$1');
  const amount = /e/i.test(plain) ? undefined : Decimal.parse(plain)?.rounded(2);
  if (!amount || amount.unscaled !== BigInt.asIntN(64, amount.unscaled)) return undefined;
  return String(amount)
    .replace(/\B(?=(\d{3})+\.)/g, ',')
    .replace(/^-?/, '$&$$');
}

function parseLsn(text: string): string | undefined {
  if (!/^[\da-f]{1,8}\/[\da-f]{1,8}$/i.test(text)) return undefined;
  return text.toUpperCase().replace(/\b0+(?=\w)/g, '');
}

function lsnBytes(text: string): string {
  return text.replace(/\w+/g, (half) => half.padStart(8, '0'));
}

export const NUMBER_RULES: Readonly<Record<string, TextRules>> = {
  oid: { parse: parseOid, order: orderByBytes((text) => orderedBytes(BigInt(text)), true) },
  money: { parse: parseMoney, order: orderByBytes((text) => orderedBytes(BigInt(text.replace(/[$,.]/g, ''))), true) },
  pg_lsn: { parse: parseLsn, order: orderByBytes(lsnBytes, true) },
};

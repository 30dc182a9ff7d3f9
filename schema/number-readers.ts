// Checks a JSON number, or the text of one, against an Avro float, double or decimal.
import { refuse } from './mismatch.ts';
import type { AvroType } from './types.ts';

const DIGITS_MAX = 1000;
const NUMBER = /^([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:e([+-]?\d+))?$/i;
const NOT_FINITE = /^(?:nan|([+-]?)inf(?:inity)?)$/i;
const WHOLE = /^[+-]?\d+$/;
/** A float holds every whole number below this. */
const FLOAT_WHOLE_MAX = 2 ** 24;

/** Writes a number with no exponent, and no zeros at the end of its fraction. Gives undefined for any other text. */
export function plainDigits(text: string): { sign: string; whole: string; fraction: string } | undefined {
  const [, sign, whole = '', fraction = '', exponent = 0] = NUMBER.exec(text) ?? [];
  const point = whole.length + Number(exponent);
  if (sign === undefined || Math.abs(point) > DIGITS_MAX || fraction.length > 2 * DIGITS_MAX) return undefined;
  if (exponent === 0 && !fraction.endsWith('0')) return { sign, whole: whole || '0', fraction };
  const digits = ('0'.repeat(Math.max(0, -point)) + whole + fraction).padEnd(point, '0');
  const split = Math.max(0, point);
  return { sign, whole: digits.slice(0, split) || '0', fraction: digits.slice(split).replace(/0+$/, '') };
}

/** Whether the stored number, printed with as many digits as were written, shows those same digits. */
function keepsDigits(written: string, stored: number): boolean {
  const digits = written.replace(/^[+-]?0*/, '').replace(/0{1,400}$/, '');
  const [mantissa = ''] = Math.abs(stored)
    .toExponential(Math.min(digits.length - 1, 100))
    .split('e');
  return mantissa.replace('.', '') === digits;
}

/**
 * A fraction is rounded to the nearest number that the type has, and one beyond the type's range is refused, both as in
 * Postgres. With `keepsWholeNumbers`, a whole number is refused rather than rounded, since it may be an id or a count.
 */
export function floatReader(type: 'float' | 'double', keepsWholeNumbers: boolean): (json: unknown) => number {
  const fix = `Correct the value, or make the field a ${type === 'float' ? 'double' : 'decimal'}.`;
  return (json) => {
    if (typeof json === 'number' && (type === 'double' || !Number.isFinite(json))) return json;
    if (typeof json !== 'number' && !(typeof json === 'string' && NUMBER.test(json))) {
      const [word, sign] = (typeof json === 'string' && NOT_FINITE.exec(json)) || [];
      if (word === undefined) refuse('is not a number');
      return sign === undefined ? Number.NaN : Number(`${sign}Infinity`);
    }
    const stored = type === 'float' ? Math.fround(Number(json)) : Number(json);
    if (!Number.isFinite(stored)) refuse(`is too large for a ${type}`, fix);
    if (stored === 0 && /^[^e]*[1-9]/i.test(String(json))) refuse(`is too close to zero for a ${type}`, fix);
    if (!keepsWholeNumbers || Math.abs(stored) < FLOAT_WHOLE_MAX) return stored;
    const written = String(json);
    if (WHOLE.test(written) && !keepsDigits(written, stored))
      refuse(`is a whole number with more digits than a ${type} holds`, 'Make the field a long or a decimal.');
    return stored;
  };
}

export function decimalReader(
  { precision = DIGITS_MAX, scale = 0 }: AvroType,
  size?: number,
): (json: unknown) => Buffer {
  return (json) => {
    const text = typeof json === 'number' || typeof json === 'string' ? String(json) : '';
    const { sign, whole, fraction } = plainDigits(text) ?? refuse('is not a decimal number, such as "12.50"');
    if (fraction.length > scale) refuse(`has more than ${scale} digits after the point`);
    const unscaled = BigInt(sign + whole + fraction.padEnd(scale, '0'));
    if (String(unscaled).replace('-', '').length > precision) refuse(`has more than ${precision} digits`);
    let bytes = size ?? 1;
    while (BigInt.asIntN(bytes * 8, unscaled) !== unscaled) bytes++;
    if (bytes > (size ?? bytes)) refuse(`does not fit in ${size} bytes`);
    return Buffer.from(
      BigInt.asUintN(bytes * 8, unscaled)
        .toString(16)
        .padStart(bytes * 2, '0'),
      'hex',
    );
  };
}

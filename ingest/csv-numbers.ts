// Numbers as spreadsheets write them in CSV. Each cell is read by itself, so a file that is split reads the same.
import type { Locale } from '../config/config.ts';
import { refuse } from '../schema/mismatch.ts';
import { plainDigits } from '../schema/number-readers.ts';

export interface NumberStyle {
  readonly separator: string;
  readonly decimalMark: Locale['decimalMark'];
}

const MARKS = { point: '.', comma: ',' } as const;
const LENGTH_MAX = 2000;
/** A spreadsheet shows a longer whole number rounded, as in 1.23457E+15, and saves what it shows. */
const SHOWN_DIGITS_MAX = 11;
const FULL_WIDTH = /[\uff01-\uff5e]/g;
const INTEGER = /^-?\d+$/;
const FRACTION = /^-?\d+\.\d+$/;
const PARTS = /^([+-]?) ?([\d.,][\d.,' ]*)(e[+-]?\d+)?$/i;
/** Digits go in threes, or as in India, in twos before the last three. */
const GROUPED = /^[1-9]\d{0,2}([.,' ])\d{3}(\1\d{3})*$|^[1-9]\d?(,\d\d)+,\d{3}$/;

/** Rewrites typographic characters, and the two ways in which accountants write a negative number. */
function inAscii(text: string): string {
  return text
    .replace(FULL_WIDTH, (character) => character.normalize('NFKC'))
    .replace(/\s/g, ' ')
    .replaceAll('\u2212', '-')
    .replaceAll('\u2019', "'")
    .replace(/^\(([^()+-]+)\)$|^([^+-]+)-$/, '-$1$2');
}

/** Gives the digits with a point and no groups, or undefined if `mark` cannot be their decimal mark. */
function readWithMark(digits: string, mark: string, mayBeGrouped: boolean): string | undefined {
  const [whole = '', fraction, ...more] = digits.split(mark);
  if (more.length > 0 || !/^\d*$/.test(fraction ?? '')) return undefined;
  if (!/^\d*$/.test(whole) && !(mayBeGrouped && GROUPED.test(whole))) return undefined;
  return whole.replace(/\D/g, '') + (fraction === undefined ? '' : `.${fraction}`);
}

/** Gives the decimal mark to presume where either would do, as in 1.234 and 1,234. */
function presumedMark(digits: string, separator: string, isWhole: boolean): string {
  // A semicolon is what spreadsheets separate with where the comma is the decimal mark, so there nothing is presumed.
  const isProgramsFraction = digits.includes('.') && !isWhole && separator !== ';';
  if (isProgramsFraction || (isWhole && separator === ',')) return '.';
  return refuse(
    `has a ${digits.includes('.') ? 'point' : 'comma'} that could mark either decimals or thousands`,
    "Set the stream's locale.decimalMark to point or comma.",
  );
}

function readDigits(digits: string, style: NumberStyle, isWhole: boolean, mayBeGrouped: boolean): string | undefined {
  const withPoint = readWithMark(digits, '.', mayBeGrouped);
  const withComma = readWithMark(digits, ',', mayBeGrouped);
  if (withPoint === withComma) return withPoint;
  const { decimalMark, separator } = style;
  if (!decimalMark && (withPoint === undefined || withComma === undefined)) return withPoint ?? withComma;
  // The stream's mark holds even where only the other would fit: 1.5 shows that 1.234 would be misread.
  const mark = decimalMark ? MARKS[decimalMark] : presumedMark(digits, separator, isWhole);
  return (
    (mark === '.' ? withPoint : withComma) ??
    refuse(
      `is not a number with a decimal ${decimalMark}`,
      "Correct the value, or change the stream's locale.decimalMark.",
    )
  );
}

/** A data frame writes 1 as 1.0 when the column has missing values, and R writes 100000 as 1e+05. */
function asWhole(number: string): string {
  const plain = plainDigits(number);
  if (plain?.fraction !== '') return number;
  const writtenDigits = number.replace(/e.*|\D/gi, '').length;
  if (plain.whole.length > Math.max(SHOWN_DIGITS_MAX, writtenDigits))
    refuse(
      'has an exponent in place of its last digits, as a spreadsheet writes a long number that it has rounded',
      'Format the column as text or as a number with no decimals, and save the file again.',
    );
  return plain.sign + plain.whole;
}

/**
 * Makes the function that rewrites a trimmed cell as JSON writes numbers. It throws a Mismatch for one that has several
 * readings. Any other text stays as it is, so that the check against the schema names it.
 */
export function numberNormalizer(style: NumberStyle, isWhole: boolean): (text: string) => string {
  const isPointSure = style.decimalMark ? style.decimalMark === 'point' : style.separator !== ';';
  const takesFractions = isPointSure && !isWhole;
  return (text) => {
    if (INTEGER.test(text) || (takesFractions && FRACTION.test(text)) || text.length > LENGTH_MAX) return text;
    const [, sign, digits, exponent = ''] = PARTS.exec(inAscii(text)) ?? [];
    const read = digits && readDigits(digits.trimEnd(), style, isWhole, exponent === '');
    if (!read) return text;
    return isWhole ? asWhole(sign + read + exponent) : sign + read + exponent;
  };
}

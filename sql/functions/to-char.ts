// `to_char` for times and for numbers, in English and with the separators of the locale C.
import type { Decimal } from '../../schema/decimal.ts';
import { fail } from '../../schema/incomputable.ts';
import { type CivilTime, civilTime, dayOfYear, isoWeek, isoWeekday, MONTH_NAMES } from '../calendar.ts';
import { unsupported } from '../tree.ts';
import { isInfiniteTime } from '../types/times.ts';
import { argumentReader, type Overloads, overload } from './overload.ts';

interface Shown extends CivilTime {
  readonly zone: 'UTC' | '';
}

const WEEKDAYS = 'Monday Tuesday Wednesday Thursday Friday Saturday Sunday'.split(' ');
const NAME_WIDTH = 9;

const yearInEra = (year: number): number => (year > 0 ? year : 1 - year);
const secondsOf = ({ microsOfDay }: CivilTime): number => Math.floor(microsOfDay / 1e6);
const hourOf = (time: CivilTime): number => Math.floor(secondsOf(time) / 3600);

/** Each pattern has the width to which it is filled with zeros, and its number. */
const NUMBERS: Readonly<Record<string, readonly [number, (time: CivilTime) => number]>> = {
  YYYY: [4, ({ year }) => yearInEra(year)],
  YY: [2, ({ year }) => yearInEra(year) % 100],
  IYYY: [4, (time) => yearInEra(isoWeek(time).year)],
  Q: [1, ({ month }) => Math.ceil(month / 3)],
  MM: [2, ({ month }) => month],
  WW: [2, (time) => Math.ceil(dayOfYear(time) / 7)],
  IW: [2, (time) => isoWeek(time).week],
  W: [1, ({ day }) => Math.ceil(day / 7)],
  DDD: [3, dayOfYear],
  DD: [2, ({ day }) => day],
  D: [1, (time) => (isoWeekday(time) % 7) + 1],
  ID: [1, isoWeekday],
  HH24: [2, hourOf],
  HH12: [2, (time) => hourOf(time) % 12 || 12],
  HH: [2, (time) => hourOf(time) % 12 || 12],
  MI: [2, (time) => Math.floor(secondsOf(time) / 60) % 60],
  SS: [2, (time) => secondsOf(time) % 60],
};

const FRACTION_DIGITS: Readonly<Record<string, number>> = {
  MS: 3,
  US: 6,
  FF1: 1,
  FF2: 2,
  FF3: 3,
  FF4: 4,
  FF5: 5,
  FF6: 6,
};

const half = (time: Shown): string => (hourOf(time) < 12 ? 'AM' : 'PM');
const era = ({ year }: Shown): string => (year > 0 ? 'AD' : 'BC');

/** These are printed in the letter case of their pattern. */
const WORDS: Readonly<Record<string, (time: Shown, isTrimmed: boolean) => string>> = {
  MONTH: ({ month }, isTrimmed) => MONTH_NAMES[month - 1]!.padEnd(isTrimmed ? 0 : NAME_WIDTH),
  MON: ({ month }) => MONTH_NAMES[month - 1]!.slice(0, 3),
  DAY: (time, isTrimmed) => WEEKDAYS[isoWeekday(time) - 1]!.padEnd(isTrimmed ? 0 : NAME_WIDTH),
  DY: (time) => WEEKDAYS[isoWeekday(time) - 1]!.slice(0, 3),
  AM: half,
  PM: half,
  AD: era,
  BC: era,
  TZ: ({ zone }) => zone,
  TZH: () => '+00',
  TZM: () => '00',
  OF: (_, isTrimmed) => (isTrimmed ? '+0' : '+00'),
};

const REFUSED = 'A.D. A.M. B.C. P.M. CC FX IDDD IYY IY I J RM SSSSS SSSS Y,YYY YYY Y TM'.split(' ');
const PATTERNS = [...[NUMBERS, FRACTION_DIGITS, WORDS].flatMap(Object.keys), ...REFUSED]
  .flatMap((pattern) => [pattern, pattern.toLowerCase()])
  .concat('Month', 'Mon', 'Day', 'Dy')
  .sort((a, b) => b.length - a.length)
  .map((pattern) => pattern.replaceAll('.', '\\.'));
const TOKEN = new RegExp(
  String.raw`(FM|fm)?(?:(${PATTERNS.join('|')})(TH|th|SP)?|"((?:\\.|[^"])*)"?|\\(")|(.)|$)`,
  'gs',
);

function ordinalSuffix(number: number): string {
  return Math.floor(number / 10) % 10 === 1 ? 'th' : (['th', 'st', 'nd', 'rd'][number % 10] ?? 'th');
}

function inCaseOf(pattern: string, text: string): string {
  if (pattern === pattern.toUpperCase()) return text.toUpperCase();
  return pattern === pattern.toLowerCase() ? text.toLowerCase() : text;
}

function refusePattern(pattern: string, fix: string): never {
  throw unsupported(`the pattern ${pattern} of to_char`, fix);
}

function timePrinter(pattern: string, isTrimmed: boolean, suffix = ''): (time: Shown) => string {
  const name = pattern.toUpperCase();
  const [width, numberOf] = NUMBERS[name] ?? [];
  if (numberOf && suffix !== 'SP') {
    return (time) => {
      const number = numberOf(time);
      return String(number).padStart(isTrimmed ? 0 : width!, '0') + (suffix && inCaseOf(suffix, ordinalSuffix(number)));
    };
  }
  const digits = FRACTION_DIGITS[name];
  const word = WORDS[name];
  if (digits && !suffix)
    return (time) =>
      String(time.microsOfDay % 1e6)
        .padStart(6, '0')
        .slice(0, digits);
  if (word && !suffix) return (time) => inCaseOf(pattern, word(time, isTrimmed));
  return refusePattern(pattern + suffix, 'Put plain text in double quotes. docs/sql.md lists the patterns.');
}

function parseTimeFormat(format: string): ((time: Shown) => string)[] {
  return [...format.matchAll(TOKEN)].map(([, trim, pattern, suffix, quoted, quote, plain]) => {
    if (pattern) return timePrinter(pattern, trim !== undefined, suffix);
    const text = quoted?.replace(/\\(.)/gs, '$1') ?? quote ?? plain ?? '';
    return () => text;
  });
}

interface NumberFormat {
  readonly isTrimmed: boolean;
  /** The digits and commas before the point. */
  readonly whole: string;
  readonly fraction: string;
}

function parseNumberFormat(format: string): NumberFormat {
  const plain = format.toUpperCase().replaceAll('G', ',').replaceAll('D', '.');
  const [, trim, whole, fraction = ''] = /^(FM)?([90](?:,?[90])*)(?:\.([90]+))?$/.exec(plain) ?? [];
  if (whole !== undefined) return { isTrimmed: trim !== undefined, whole, fraction };
  const [other = `'${format}'`] = /[^90,.]+/.exec(plain.replace(/^FM/, '')) ?? [];
  return refusePattern(
    other,
    "For a number, write 9, 0, commas and a point, as in 'FM9,990.00', and add text with ||.",
  );
}

function formatNumber(value: Decimal, { isTrimmed, whole, fraction }: NumberFormat): string {
  if (value.nonFinite !== undefined) fail('to_char is given NaN or an infinity');
  const rounded = value.rounded(fraction.length);
  const [digits = '', decimals = ''] = String(rounded).replace('-', '').split('.');
  const sign = rounded.unscaled < 0n ? '-' : '';
  const point = fraction && '.';
  const width = 1 + whole.length + point.length + fraction.length;
  const aligned = (text: string): string => (isTrimmed ? sign + text : (sign + text).padStart(width));
  const places = whole.replaceAll(',', '');
  if (digits.length > places.length) return aligned((whole + point + fraction).replace(/\d/g, '#'));
  const keptDecimals = isTrimmed ? decimals.replace(/0+$/, '').padEnd(fraction.lastIndexOf('0') + 1, '0') : decimals;
  // A lone zero before decimals is left out, unless the pattern has a 0 there.
  const significant = digits === '0' && keptDecimals !== '' ? '' : digits;
  const left = [...significant.padStart(places.replace(/^9+/, '').length, '0')];
  let grouped = '';
  for (let at = whole.length - 1; left.length > 0; at--) grouped = (whole[at] === ',' ? ',' : left.pop()) + grouped;
  return aligned(grouped + point + keptDecimals);
}

const timeFormats = argumentReader(parseTimeFormat, 'a format of to_char is not supported');
const numberFormats = argumentReader(parseNumberFormat, 'a format of to_char is not supported');

function formatTime(micros: bigint, format: string, zone: Shown['zone']): string | null {
  if (isInfiniteTime(micros) || format === '') return null;
  const time = { ...civilTime(micros), zone };
  return timeFormats
    .read(format)
    .map((print) => print(time))
    .join('');
}

export const TO_CHAR_FUNCTIONS: Overloads = {
  to_char: [
    overload(['timestamptz', 'text'], 'text', (at, format) => formatTime(at, format, 'UTC'), timeFormats.checkAt(1)),
    overload(['timestamp', 'text'], 'text', (at, format) => formatTime(at, format, ''), timeFormats.checkAt(1)),
    overload(
      ['numeric', 'text'],
      'text',
      (value, format) => formatNumber(value, numberFormats.read(format)),
      numberFormats.checkAt(1),
    ),
  ],
};

// Converts the text of a CSV cell to the JSON of its field.
import { isDate, type TimestampFormat, timestampFormatOf } from '../schema/instants.ts';
import { refuse } from '../schema/mismatch.ts';
import { type AvroType, type Field, withoutNull } from '../schema/types.ts';
import { type NumberStyle, numberNormalizer } from './csv-numbers.ts';
import { BadEntry, parseOr } from './entries.ts';

/**
 * Gives undefined to leave the field out, or throws a Mismatch. Text that does not convert stays as it is, so that the
 * check against the schema names it.
 */
export type CellReader = (text: string) => unknown;

/** These are how databases, R and people write a missing value. */
const NULL_WORD = /^(null|\\N|n\/?a)$/i;
const SMALL_COUNT_MAX = 9999;
const SECONDS_TO_1971 = 365 * 86_400;
const SECONDS_TO_10000 = 253_402_300_800;
const UNITS: Readonly<Record<number, string>> = { 3: 'milliseconds', 6: 'microseconds', 9: 'nanoseconds' };

function branchesOf(type: AvroType): readonly AvroType[] {
  return type.type === 'union' ? type.branches : [type];
}

function isWholeNumber(type: AvroType): boolean {
  return (type.type === 'int' || type.type === 'long') && !isDate(type) && !timestampFormatOf(type);
}

function isNumber(type: AvroType): boolean {
  return isWholeNumber(type) || type.type === 'float' || type.type === 'double' || type.logicalType === 'decimal';
}

export function holdsText({ type }: Field): boolean {
  return branchesOf(type).some((branch) => branch.type === 'string' && branch.logicalType !== 'uuid');
}

export function isRequired({ type, default: preset }: Field): boolean {
  return preset === undefined && !branchesOf(type).some((branch) => branch.type === 'null');
}

function readBoolean(text: string): boolean | string {
  if (/^(t|true|y|yes|1)$/i.test(text)) return true;
  return /^(f|false|n|no|0)$/i.test(text) ? false : text;
}

function readJson(text: string): unknown {
  const json = parseOr(text, text);
  return json instanceof BadEntry ? refuse('has JSON with the same key twice', json.fix) : json;
}

/** Seconds, a spreadsheet's count of days and 20260314 would all pass for a time in 1970. */
function timestampReader({ digits }: TimestampFormat): CellReader {
  return (text) => {
    const [, count] = /^(-?\d+)(?:\.0+)?$/.exec(text) ?? [];
    if (count === undefined) return text;
    const seconds = Number(count) / 10 ** digits;
    if (Number(count) > SMALL_COUNT_MAX && (seconds < SECONDS_TO_1971 || seconds >= SECONDS_TO_10000))
      refuse(
        `is a number that, as ${UNITS[digits]}, is a time ${seconds < SECONDS_TO_1971 ? 'in 1970' : 'after 9999'}`,
        "Write it in the field's unit, or as a time such as 2026-01-31T09:30:00Z.",
      );
    return count;
  };
}

function valueReader(declared: AvroType, style: NumberStyle): CellReader {
  const branches = branchesOf(declared).filter(({ type }) => type !== 'null');
  if (branches.every(isNumber)) return numberNormalizer(style, branches.every(isWholeNumber));
  const type = withoutNull(declared);
  if (type.type === 'boolean') return readBoolean;
  if (type.type === 'array' || type.type === 'map' || type.type === 'record') return readJson;
  const format = timestampFormatOf(type);
  return format ? timestampReader(format) : (text) => text;
}

export function cellReader(field: Field, style: NumberStyle): CellReader {
  if (holdsText(field)) {
    const empty = field.type.type === 'string' && field.default === undefined ? '' : undefined;
    return (text) => (text === '' ? empty : text);
  }
  const branches = branchesOf(field.type);
  // A word for null could be an enum's symbol, or base64.
  const mayHoldWords = (type: AvroType): boolean => ['enum', 'bytes', 'fixed'].includes(type.type) && !isNumber(type);
  const takesNullWord = branches.some(({ type }) => type === 'null') && !branches.some(mayHoldWords);
  // A map may be the one that unknown fields fill.
  const mustHaveValue = isRequired(field) && field.type.type !== 'map';
  const read = valueReader(field.type, style);
  return (text) => {
    const trimmed = text.trim();
    if (trimmed === '')
      return mustHaveValue
        ? refuse('is empty', 'Fill it in, or make the field nullable or give it a default.')
        : undefined;
    return takesNullWord && NULL_WORD.test(trimmed) ? null : read(trimmed);
  };
}

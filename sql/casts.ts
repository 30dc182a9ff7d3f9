// Casts of expressions, both those that are written and those that an operator needs.
import type { Decimal } from '../schema/decimal.ts';
import { fail, Incomputable } from '../schema/incomputable.ts';
import type { RecordType } from '../schema/types.ts';
import { badSql, unsupported } from './tree.ts';
import { BASIC_TYPES } from './types/basic.ts';
import { typeForCast, typeOf } from './types/catalog.ts';
import { commonType } from './types/common.ts';
import { type Convert, comparingConverter, converter, same } from './types/convert.ts';
import { type Compiled, type DataType, evaluateWithoutRecord, type SqlType, type Value } from './values.ts';

export { widensTo } from './types/common.ts';

export function typeNamed(name: string, record?: RecordType): DataType {
  const type = typeForCast(name, record);
  if (type) return type;
  throw unsupported(`a cast to the type ${name}`, 'A quoted value needs no cast. docs/types.md lists the types.');
}

export function constant(type: SqlType, value: Value): Compiled {
  return { type, evaluate: () => value, isConstant: true };
}

function fixForConstant({ name, postgres }: DataType): string {
  if (name === 'interval') return "Write numbers with units, as in '1 month 2 days 30 minutes'.";
  return postgres?.labels ? `Its labels are ${postgres.labels.join(', ')}.` : 'Correct it.';
}

function converted(operand: Compiled, dataType: DataType, convert: Convert | undefined): Compiled {
  const { evaluate, isConstant } = operand;
  const type = dataType.sql;
  if (convert === same || (isConstant && evaluateWithoutRecord(operand) === null && operand.type === 'unknown'))
    return { type, dataType, evaluate, isConstant };
  if (!convert) throw unsupported(`a cast from ${typeOf(operand).name} to ${dataType.name}`);
  const result: Compiled = {
    type,
    dataType,
    evaluate: (body) => {
      const value = evaluate(body);
      return value === null ? null : convert(value);
    },
  };
  if (!isConstant) return result;
  // A constant is cast here, so that a bad one is refused before anything runs.
  try {
    return { ...constant(type, evaluateWithoutRecord(result)), dataType };
  } catch (error) {
    if (!(error instanceof Incomputable)) throw error;
    throw badSql(`'${evaluateWithoutRecord(operand)}' is not a valid ${dataType.name}`, fixForConstant(dataType));
  }
}

export function cast(operand: Compiled, to: SqlType | DataType): Compiled {
  const type = typeof to === 'string' ? BASIC_TYPES[to] : to;
  return converted(operand, type, converter(typeOf(operand), type));
}

function fitNumeric(value: Decimal, precision: number, scale: number): Decimal {
  if (Number.isNaN(value.nonFinite)) return value;
  const rounded = value.rounded(scale);
  const limit = 10n ** BigInt(precision - Math.min(0, scale));
  const fits = value.nonFinite === undefined && rounded.unscaled < limit && rounded.unscaled > -limit;
  return fits ? rounded : fail(`a number does not fit numeric(${precision}, ${scale})`);
}

/** Applies the numbers of a cast such as `numeric(8, 2)` or `char(3)` to an operand that has that type. */
export function withModifiers(operand: Compiled, [size = 0, scale = 0]: readonly number[]): Compiled {
  const type = typeOf(operand);
  if (type.sql === 'numeric') return converted(operand, type, (value) => fitNumeric(value as Decimal, size, scale));
  return converted(operand, type, (value) => {
    const characters = [...(value as string)].slice(0, size);
    return characters.join('') + (type.name === 'char' ? ' '.repeat(size - characters.length) : '');
  });
}

/** Casts the operands to their common type. `what` names their operator in the error if there is none. */
export function unify(what: string, operands: readonly Compiled[], use: 'comparing' | 'choosing'): Compiled[] {
  const types = operands.map(typeOf);
  const found = types.reduce<DataType | undefined>((a, b) => a && commonType(a, b, use), BASIC_TYPES.unknown);
  let common = found?.sql === 'unknown' ? BASIC_TYPES.text : found;
  // A value that is passed on must keep its months.
  if (common?.sql === 'interval' && (use === 'choosing' || what === 'NULLIF')) common = typeNamed('interval');
  const hasRecord = types.some(({ name }) => name === BASIC_TYPES.opaque.name);
  if (common && !hasRecord) {
    const convert = use === 'comparing' ? comparingConverter : converter;
    return operands.map((operand) => converted(operand, common, convert(typeOf(operand), common)));
  }
  const names = new Set(types.flatMap(({ name, sql }) => (sql === 'unknown' ? [] : [name])));
  const [first, last] = [types[0]!, types.at(-1)!];
  let fix = 'Cast one side, as in price::numeric or id::text.';
  if (hasRecord) fix = 'Name a field within it.';
  else if (types.some(({ name }) => name === 'jsonb')) fix = 'Take a text out of JSON with ->>, or cast a number.';
  else if (!first.element !== !last.element) fix = 'To look for a value in an array, write x = ANY(array).';
  else if (!converter(first, last) && !converter(last, first)) fix = 'Postgres has no cast between them either.';
  throw badSql(`${what} cannot take ${[...names].join(' and ')}`, fix);
}

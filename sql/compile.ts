// Checks an expression against a record's schema, and makes the function that computes it from the record's bytes.
import { suggest } from '../base/nearest.ts';
import { Decimal } from '../schema/decimal.ts';
import type { RecordLayout } from '../schema/layout.ts';
import { cast, constant, typeNamed, widensTo, withModifiers } from './casts.ts';
import type { Overload } from './functions/overload.ts';
import { FUNCTIONS, UNITS } from './functions.ts';
import { LOGIC } from './logic.ts';
import { compilePath, findPath } from './paths.ts';
import { badSql, type Expression, unsupported } from './tree.ts';
import { REAL, SMALLINT } from './types/basic.ts';
import { typeOf } from './types/catalog.ts';
import { isString } from './types/common.ts';
import { type Compiled, type DataType, evaluateWithoutRecord, type Value } from './values.ts';
import { asCapturedText, buildWithWarnings, type Warn } from './warnings.ts';

const VOLATILE_FUNCTIONS = ['now', 'random', 'clock_timestamp', 'gen_random_uuid'];
const AGGREGATES = ['count', 'sum', 'avg', 'min', 'max'];
const ARITHMETIC = ['+', '-', '*', '/', '%', 'abs'];
/** Postgres gives || another meaning for these types, and for arrays. */
const OWN_CONCATENATION = ['jsonb', 'hstore', 'ltree', 'tsvector', 'tsquery', 'bit', 'varbit', 'bytea'];

export function compile(expression: Expression, layout: RecordLayout, warn?: Warn): Compiled {
  switch (expression.kind) {
    case 'field':
      return compilePath(findPath(layout.record, expression.path, 'the record'), layout);
    case 'literal':
      if (expression.type === 'number') return number(expression.text!);
      return cast(constant('unknown', expression.text), expression.type);
    case 'cast': {
      const type = typeNamed(expression.type);
      const operands = [compile(expression.operand, layout, warn)];
      const result = buildWithWarnings(`the cast to ${type.name}`, operands, ([operand]) => cast(operand!, type), warn);
      return expression.modifiers ? withModifiers(result, expression.modifiers) : result;
    }
    case 'call': {
      const { name } = expression;
      const args = expression.args.map((arg) => compile(arg, layout, warn));
      return buildWithWarnings(name, args, (given) => LOGIC.get(name)?.(given, name) ?? call(name, given), warn);
    }
  }
}

function number(text: string): Compiled {
  const value = Decimal.parse(text);
  if (!value) throw unsupported(`the number ${text}`, 'Write it in plain digits.');
  const fits = (bits: number): boolean =>
    /^-?\d+$/.test(text) && value.unscaled === BigInt.asIntN(bits, value.unscaled);
  return fits(64) ? constant(fits(32) ? 'integer' : 'bigint', value.unscaled) : constant('numeric', value);
}

function refuseFunction(name: string): never {
  if (VOLATILE_FUNCTIONS.includes(name))
    throw unsupported(`${name}()`, "A replay must give the same result: use the event's time.");
  if (AGGREGATES.includes(name)) throw unsupported(`the aggregate ${name}`);
  if (!/^\w/.test(name)) throw unsupported(`the operator ${name}`);
  throw unsupported(`the function ${name}`, suggest(name, [...FUNCTIONS.keys(), ...LOGIC.keys()]));
}

function assertUnit(name: string, [unit, operand]: readonly Compiled[]): void {
  const units = operand && typeOf(operand).name === 'interval' && name === 'extract' ? ['epoch'] : UNITS.get(name);
  const given = unit?.isConstant ? String(evaluateWithoutRecord(unit)).toLowerCase() : 'a computed unit';
  if (units && !units.includes(given)) throw unsupported(`${name} of ${given}`, suggest(given, units));
}

/** Being held as text does not make an enum or a `jsonb` fit an argument of type text. */
function fits(arg: Compiled, wanted: DataType): boolean {
  const type = typeOf(arg);
  if (type.sql === 'unknown' || type.name === wanted.name) return true;
  if (wanted.element) return type.element !== undefined && isString(type.element);
  if (wanted.sql === 'text') return wanted.name === 'text' && isString(type);
  return widensTo(type.sql, wanted.sql);
}

/** Makes the casts that Postgres makes for this function alone. */
function prepared(name: string, args: readonly Compiled[]): readonly Compiled[] {
  const types = args.map(typeOf);
  const hasOwnMeaning = types.some((type) => type.element || OWN_CONCATENATION.includes(type.name));
  // As in Postgres, || casts one side to text if the other side is text.
  if (name === '||' && types.some(isString) && !hasOwnMeaning) return args.map((arg) => cast(arg, 'text'));
  // A pattern is matched against a char with its padding.
  if ((name === 'like' || name === 'ilike') && types[0]?.name === 'char')
    return [asCapturedText({ ...args[0]!, isCapturedAsText: true }), ...args.slice(1)];
  return args;
}

function call(name: string, given: readonly Compiled[]): Compiled {
  const names = given.map((arg) => typeOf(arg).name);
  const ignoresCase = name === 'like' && names[0] === 'citext';
  const overloads = FUNCTIONS.get(ignoresCase ? 'ilike' : name) ?? refuseFunction(name);
  assertUnit(name, given);
  const args = prepared(name, given);
  const fitting = overloads.filter(
    ({ takes }) => takes.length === args.length && args.every((arg, at) => fits(arg, takes[at]!)),
  );
  const isExact = ({ takes }: Overload): boolean =>
    args.every((arg, at) => takes[at]!.name === (arg.type === 'unknown' ? 'text' : typeOf(arg).name));
  const overload = fitting.find(isExact) ?? fitting[0];
  if (!overload) {
    const takes = overloads.map(({ takes }) => `(${takes.map((type) => type.name).join(', ')})`).join(', ');
    throw badSql(`${name} cannot take (${names.join(', ')})`, `It takes ${takes}. Add a cast.`);
  }
  const converted = args.map((arg, at) => cast(arg, overload.takes[at]!));
  overload.check?.(converted.map((arg) => (arg.isConstant ? evaluateWithoutRecord(arg) : undefined)));
  const operands = converted.map(({ evaluate }) => evaluate);
  const result: Compiled = {
    type: overload.gives.sql,
    dataType: overload.gives,
    evaluate: (body) => {
      const values: Value[] = operands.map((operand) => operand(body));
      return values.includes(null) ? null : overload.apply(...values);
    },
  };
  // Arithmetic on smallints alone, or on reals alone, stays within that type.
  const narrow = [SMALLINT, REAL].find((type) => names.every((each) => each === type.name));
  return narrow && ARITHMETIC.includes(name) ? cast(result, narrow) : result;
}

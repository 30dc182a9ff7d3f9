// Checks an expression against a record's schema, and makes the function that computes it from the record's bytes.
import { suggest } from '../base/nearest.ts';
import { Decimal } from '../schema/decimal.ts';
import type { RecordLayout } from '../schema/layout.ts';
import { findField } from '../schema/types.ts';
import { cast, constant, typeNamed, widensTo } from './casts.ts';
import { FUNCTIONS, UNITS } from './functions.ts';
import { LOGIC } from './logic.ts';
import { badSql, type Expression, unsupported } from './tree.ts';
import { type Compiled, evaluateWithoutRecord, fromAvro, type Value } from './values.ts';

const VOLATILE_FUNCTIONS = ['now', 'random', 'clock_timestamp', 'gen_random_uuid'];
const AGGREGATES = ['count', 'sum', 'avg', 'min', 'max'];

export function compile(expression: Expression, layout: RecordLayout): Compiled {
  switch (expression.kind) {
    case 'field':
      return field(expression.path, layout);
    case 'literal':
      if (expression.type === 'number') return number(expression.text!);
      return cast(constant('unknown', expression.text), expression.type);
    case 'cast':
      return cast(compile(expression.operand, layout), typeNamed(expression.type));
    case 'call': {
      const args = expression.args.map((arg) => compile(arg, layout));
      return LOGIC.get(expression.name)?.(args, expression.name) ?? call(expression.name, args);
    }
  }
}

function field(path: readonly string[], layout: RecordLayout): Compiled {
  const found = findField(layout.record, path.join('.'), 'the record');
  if (found.type.type === 'union')
    throw unsupported(`computing with ${found.names.join('.')}, which has several types,`);
  const [type, read] = fromAvro(found.type);
  const find = layout.finder(found);
  return {
    type,
    evaluate: (body) => {
      const at = find(body);
      return at && read(at);
    },
  };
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
  const units = operand?.type === 'interval' && name === 'extract' ? ['epoch'] : UNITS.get(name);
  const given = unit?.isConstant ? String(evaluateWithoutRecord(unit)).toLowerCase() : 'a computed unit';
  if (units && !units.includes(given)) throw unsupported(`${name} of ${given}`, suggest(given, units));
}

function call(name: string, given: readonly Compiled[]): Compiled {
  const overloads = FUNCTIONS.get(name) ?? refuseFunction(name);
  assertUnit(name, given);
  // As in Postgres, || casts one side to text if the other side is text.
  const joinsText = name === '||' && given.some(({ type }) => widensTo(type, 'text'));
  const args = joinsText ? given.map((arg) => cast(arg, 'text')) : given;
  const overload = overloads.find(
    ({ takes }) => takes.length === args.length && args.every(({ type }, at) => widensTo(type, takes[at]!)),
  );
  if (!overload) {
    const takes = overloads.map(({ takes }) => `(${takes.join(', ')})`).join(', ');
    throw badSql(`${name} cannot take (${args.map(({ type }) => type).join(', ')})`, `It takes ${takes}. Add a cast.`);
  }
  const operands = args.map((arg, at) => cast(arg, overload.takes[at]!).evaluate);
  return {
    type: overload.gives,
    evaluate: (body) => {
      const values: Value[] = operands.map((operand) => operand(body));
      return values.includes(null) ? null : overload.apply(...values);
    },
  };
}

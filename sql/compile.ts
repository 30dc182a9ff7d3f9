// Checks an expression against a record's schema, and makes the function that computes it from the record's bytes.
import { Decimal } from '../schema/decimal.ts';
import type { RecordLayout } from '../schema/layout.ts';
import { buildCall, isCostly } from './calls.ts';
import { cast, constant, typeNamed, withModifiers } from './casts.ts';
import { compilePath, findPath } from './paths.ts';
import { type Expression, unsupported } from './tree.ts';
import type { Compiled } from './values.ts';
import { buildWithWarnings, type Warn } from './warnings.ts';

/** A query gives no layout for its constants, which it computes on the thread that serves HTTP. */
export function compile(expression: Expression, layout: RecordLayout, warn?: Warn): Compiled {
  switch (expression.kind) {
    case 'field':
      return compilePath(findPath(layout.record, expression.path, 'the record'), layout);
    case 'literal':
      if (expression.type === 'number') return number(expression.text!);
      return cast(constant('unknown', expression.text), expression.type);
    case 'cast': {
      const type = typeNamed(expression.type, layout?.record);
      const operands = [compile(expression.operand, layout, warn)];
      const result = buildWithWarnings(`the cast to ${type.name}`, operands, ([operand]) => cast(operand!, type), warn);
      return expression.modifiers ? withModifiers(result, expression.modifiers) : result;
    }
    case 'call': {
      const { name } = expression;
      const args = expression.args.map((arg) => compile(arg, layout, warn));
      if (!layout && isCostly(name, args))
        throw unsupported(`${name} of values alone`, 'Give its result as a parameter.');
      return buildWithWarnings(name, args, (given) => buildCall(name, given), warn);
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

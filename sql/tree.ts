// SQL as Evert keeps it: plain JSON, so that two expressions can be compared and fingerprinted.
// It is stored, in indexes' definitions and in digests, so even the order of a node's keys must stay.
import { EvertError } from '../base/errors.ts';

export type Expression =
  | { readonly kind: 'field'; readonly path: readonly string[] }
  /** A quoted literal and NULL take their type from where they stand. */
  | { readonly kind: 'literal'; readonly type: 'unknown' | 'number' | 'boolean'; readonly text: string | null }
  /** Only a cast with a size, such as `numeric(8, 2)`, has `modifiers`. */
  | {
      readonly kind: 'cast';
      readonly type: string;
      readonly operand: Expression;
      readonly modifiers?: readonly number[];
    }
  /** An operator is a call too, and its name is its sign, such as `+`. */
  | { readonly kind: 'call'; readonly name: string; readonly args: readonly Expression[] };

export type SelectItem =
  | { readonly name?: string; readonly expression: Expression }
  /** This is `*`, or `NAME.*` where `of` is the name. */
  | { readonly star: true; readonly of?: string };

export interface SortItem {
  readonly expression: Expression;
  readonly isDescending: boolean;
  readonly hasNullsFirst: boolean;
}

export const NULL: Expression = { kind: 'literal', type: 'unknown', text: null };

export function call(name: string, ...args: Expression[]): Expression {
  return { kind: 'call', name, args };
}

export function badSql(problem: string, fix: string): EvertError {
  return new EvertError('BAD_SCHEMA', problem, fix);
}

export function unsupported(what: string, fix = 'docs/sql.md lists what is.'): EvertError {
  return badSql(`${what} is not supported`, fix);
}

export function mapFields(expression: Expression, change: (path: readonly string[]) => readonly string[]): Expression {
  if (expression.kind === 'field') return { kind: 'field', path: change(expression.path) };
  if (expression.kind === 'cast') return { ...expression, operand: mapFields(expression.operand, change) };
  return expression.kind === 'call'
    ? { ...expression, args: expression.args.map((arg) => mapFields(arg, change)) }
    : expression;
}

export function fieldsIn(expression: Expression): (readonly string[])[] {
  if (expression.kind === 'field') return [expression.path];
  if (expression.kind === 'cast') return fieldsIn(expression.operand);
  return expression.kind === 'call' ? expression.args.flatMap(fieldsIn) : [];
}

/** Splits a condition at its ANDs. */
export function conjuncts(expression: Expression | undefined): Expression[] {
  if (!expression) return [];
  return expression.kind === 'call' && expression.name === 'and' ? expression.args.flatMap(conjuncts) : [expression];
}

// Evaluates the expressions of a query that name no field, with the functions that a join's SQL has and a few more.
import { matchName, suggest } from '../../base/nearest.ts';
import type { Scalar } from '../../indexers/backends/backend.ts';
import { BUCKET_UNITS, type BucketUnit } from '../../indexers/backends/calendar.ts';
import type { Key } from '../../indexers/backends/selection.ts';
import { LONG_MAX, LONG_MIN } from '../../schema/instants.ts';
import { cast, constant, widensTo } from '../../sql/casts.ts';
import { compile } from '../../sql/compile.ts';
import { truncatorInZone } from '../../sql/date-trunc.ts';
import { addInterval, type Interval, parseInterval, scaleInterval, sumOfIntervals } from '../../sql/intervals.ts';
import { zoneNamed } from '../../sql/time-zones.ts';
import { badSql, call, type Expression, NULL, unsupported } from '../../sql/tree.ts';
import { parseArray } from '../../sql/types/arrays.ts';
import { BASIC_TYPES } from '../../sql/types/basic.ts';
import { typeOf } from '../../sql/types/catalog.ts';
import { commonType, isString } from '../../sql/types/common.ts';
import { type Compiled, type DataType, evaluateWithoutRecord, type SqlType, type Values } from '../../sql/values.ts';

type Single = Scalar | bigint | Date | null;
/** A list is for `= ANY($1)`. */
export type Parameter = Single | readonly Single[];

/** Gives the JSON of anything that holds parameters. JSON.stringify alone would throw at a bigint. */
export function textOf(holder: unknown): string {
  return JSON.stringify(holder, (_, value) => (typeof value === 'bigint' ? String(value) : value));
}

export const AGGREGATES = ['count', 'count distinct', 'sum', 'avg', 'min', 'max'];
const NUMBERS = ['integer', 'bigint', 'numeric', 'double precision'];
/** Constants are evaluated on the thread that serves HTTP, where no time limit can stop the work. */
const STEPS_PER_VALUE_MAX = 200;
const VALUES_MAX = 10_000;
const TEXT_LENGTH_MAX = 2 ** 18;
/** The time that these functions take can grow faster than the length of their arguments. */
const COSTLY_FUNCTIONS = [
  ...['like', 'ilike', 'replace', 'position', 'strpos', 'split_part', 'array_to_string'],
  ...['~', '~*', '!~', '!~*', 'similar to', 'regexp_like', 'regexp_replace'],
  ...['@>', '<@', '&&', '?|', '?&'],
];
const TIMES = ['timestamptz', 'timestamp', 'date', 'unknown'];

export function isConstant(expression: Expression): boolean {
  if (expression.kind === 'cast') return isConstant(expression.operand);
  if (expression.kind !== 'call') return expression.kind === 'literal';
  return ![...AGGREGATES, 'match'].includes(expression.name) && expression.args.every(isConstant);
}

function timeLiteral(micros: bigint): Expression {
  const text = BASIC_TYPES.timestamptz.print(micros);
  return { kind: 'cast', type: 'timestamptz', operand: { kind: 'literal', type: 'unknown', text } };
}

/** A time with no zone is computed as one in UTC, and must get its type back, or AT TIME ZONE would shift it the wrong way. */
function withoutZone(time: Expression): Expression {
  return { kind: 'cast', type: 'timestamp', operand: time };
}

const isInfinite = (micros: bigint): boolean => micros === LONG_MAX || micros === LONG_MIN;

function literalOf(value: unknown, name: string): Expression {
  if (value === null) return NULL;
  if (typeof value === 'string') return { kind: 'literal', type: 'unknown', text: value };
  if (typeof value === 'boolean') return { kind: 'literal', type: 'boolean', text: String(value) };
  if (typeof value === 'bigint' || Number.isFinite(value))
    return { kind: 'literal', type: 'number', text: String(value) };
  if (value instanceof Date && !Number.isNaN(value.getTime())) return timeLiteral(BigInt(value.getTime()) * 1000n);
  throw badSql(`${name} is not a text, a number, a boolean or null`, 'A list goes only in FIELD = ANY($1).');
}

function signed(operator: '+' | '-', interval: Interval): Interval {
  return operator === '-' ? scaleInterval(interval, -1) : interval;
}

export class Constants {
  private depth = 0;
  private steps = 0;
  private listItemCount = 0;
  /** A parameter counts again each time that the query uses it. */
  private parametersLength = 0;

  constructor(
    private readonly parameters: readonly Parameter[],
    private readonly nowMs: number,
  ) {}

  typeOf(expression: Expression): SqlType {
    return this.compile(expression).type;
  }

  /** `what` names the place that needs this type, for the error if the expression has another. */
  value<Type extends SqlType>(expression: Expression, type: Type, what: string): Values[Type] | null {
    const compiled = this.compile(expression);
    if (!widensTo(compiled.type, type))
      throw badSql(`${what} needs ${type}, and is given ${compiled.type}`, 'Correct the value, or cast it.');
    return evaluateWithoutRecord(cast(compiled, type)) as Values[Type] | null;
  }

  /** Gives a value that is compared with a column of the type, as that type prints it. */
  printedAs(expression: Expression, type: DataType, what: string): string | null {
    const compiled = this.compile(expression);
    const given = typeOf(compiled);
    // Postgres gives a quoted value the column's type, and a program often sends a number for such a value.
    const isUntyped = NUMBERS.includes(given.sql) && (isString(type) || type.sql === 'numeric');
    const isText = ['char', 'name'].includes(type.name) && isString(given);
    if (!isUntyped && !isText && commonType(type, given)?.name !== type.name)
      throw badSql(
        `${what} needs ${type.name}, and is given ${given.name}`,
        'Give it a quoted value or a parameter, with no cast.',
      );
    const value = evaluateWithoutRecord(compiled);
    if (value === null) return null;
    return type.print(evaluateWithoutRecord(cast(constant('unknown', given.print(value)), type)));
  }

  /** Gives the items of an array, or of a parameter that is a list. */
  list(expression: Expression): Expression[] {
    if (expression.kind === 'call' && expression.name === 'array') return [...expression.args];
    if (expression.kind === 'cast' && expression.type.endsWith('[]')) {
      const type = expression.type.slice(0, -2);
      return this.list(expression.operand).map((operand) => ({ kind: 'cast', type, operand }));
    }
    const number = expression.kind === 'call' && expression.name === '$' ? this.numberOf(expression.args) : 0;
    const isText = expression.kind === 'literal' && expression.text !== null;
    const items = isText ? parseArray(expression.text!, BASIC_TYPES.text)?.items : this.parameters[number - 1];
    this.listItemCount += Array.isArray(items) ? items.length : 0;
    if (this.listItemCount > VALUES_MAX) throw badSql(`the query has more than ${VALUES_MAX} values`, 'Give fewer.');
    if (Array.isArray(items)) return items.map((item) => literalOf(item, `an item of $${number}`));
    throw unsupported('ANY of this', 'Give it a field that holds arrays, an ARRAY[…], or a parameter that is a list.');
  }

  /** Reads the unit and the time zone from the arguments of date_trunc. */
  bucket([unitArgument, time, zone, extra]: readonly Expression[]): NonNullable<Key['bucket']> {
    if (!time || extra)
      throw badSql('date_trunc takes two or three arguments', "Write date_trunc('day', FIELD, 'Europe/Oslo').");
    const given = String(this.value(unitArgument!, 'text', 'the unit of date_trunc'));
    const unit = matchName(given.replace(/s$/i, ''), BUCKET_UNITS) as BucketUnit | undefined;
    if (!unit) throw unsupported(`date_trunc of ${given}`, suggest(given, BUCKET_UNITS));
    return { unit, timeZone: zone ? zoneNamed(String(this.value(zone, 'text', 'the zone of date_trunc'))) : 'UTC' };
  }

  private compile(expression: Expression): Compiled {
    if (!isConstant(expression))
      throw unsupported('a field or an aggregate in place of a value', 'Write a literal, or a parameter.');
    // The steps of nested calls count towards the outermost one.
    if (this.depth === 0) this.steps = 0;
    this.depth++;
    const compiled = compile(this.resolve(expression), undefined as never);
    this.depth--;
    return compiled;
  }

  private numberOf([number]: readonly Expression[]): number {
    return number?.kind === 'literal' ? Number(number.text) : 0;
  }

  /** Replaces what `compile` does not know, such as parameters, now(), IN, time zones and months, by what it does. */
  private resolve(expression: Expression): Expression {
    if (++this.steps > STEPS_PER_VALUE_MAX)
      throw badSql('a value takes too much work to compute', 'Compute it yourself, and give it as a parameter.');
    if (expression.kind === 'cast') return { ...expression, operand: this.resolve(expression.operand) };
    if (expression.kind !== 'call') return expression;
    const { name } = expression;
    const number = this.numberOf(expression.args);
    if (name === '$') return this.counted(literalOf(this.parameters[number - 1], `$${number}`));
    if (name === 'now') return timeLiteral(BigInt(this.nowMs) * 1000n);
    if (name === '= any') return this.resolve(call('in', expression.args[0]!, ...this.list(expression.args[1]!)));
    const [first, ...rest] = expression.args;
    if (name === 'in') return this.resolve(call('or', ...rest.map((item) => call('=', first!, item))));
    // With two arguments, substring can take a regular expression.
    const isPattern = name === 'substring' && rest.length === 1 && this.typeOf(rest[0]!) !== 'integer';
    if (isPattern || COSTLY_FUNCTIONS.includes(name) || /like (any|all)$|~\*? (any|all)$/.test(name))
      throw unsupported(`${name} of values alone`, 'Give its result as a parameter.');
    const args = expression.args.map((arg) => this.resolve(arg));
    if (name === 'date_trunc') return this.truncated(args);
    const shifted = args.length === 2 ? this.shiftedTime(name, args[0]!, args[1]!) : undefined;
    return shifted ?? call(name, ...args);
  }

  private counted(literal: Expression): Expression {
    if (literal.kind === 'literal') this.parametersLength += literal.text?.length ?? 0;
    if (this.parametersLength <= TEXT_LENGTH_MAX) return literal;
    throw badSql(
      `the parameters have more than ${TEXT_LENGTH_MAX} characters, as often as they are used`,
      'Send less.',
    );
  }

  private truncated(args: readonly Expression[]): Expression {
    const { unit, timeZone } = this.bucket(args);
    const micros = this.value(args[1]!, 'timestamptz', 'date_trunc');
    if (micros === null) return NULL;
    const start = truncatorInZone(unit, timeZone)(micros);
    const isLocal = args.length === 2 && this.typeOf(args[1]!) === 'timestamp';
    return start === null || isLocal ? call('date_trunc', ...args) : timeLiteral(start);
  }

  /** Computes a time plus or minus an interval, and gives undefined for any other operation. */
  private shiftedTime(operator: string, left: Expression, right: Expression): Expression | undefined {
    if (operator !== '+' && operator !== '-') return undefined;
    const leftInterval = this.interval(left);
    const rightInterval = this.interval(right);
    if (rightInterval && !leftInterval) return this.timePlus(left, signed(operator, rightInterval));
    if (leftInterval && !rightInterval && operator === '+') return this.timePlus(right, leftInterval);
    return undefined;
  }

  private timePlus(time: Expression, interval: Interval): Expression | undefined {
    const type = this.typeOf(time);
    if (!TIMES.includes(type)) return undefined;
    const micros = this.value(time, 'timestamptz', 'an interval');
    if (micros === null) return NULL;
    const sum = timeLiteral(isInfinite(micros) ? micros : addInterval(micros, interval));
    return type === 'timestamp' || type === 'date' ? withoutZone(sum) : sum;
  }

  /** Gives undefined unless the expression is an interval, a sum or difference of intervals, or a multiple of one. */
  private interval(expression: Expression): Interval | undefined {
    if (expression.kind === 'literal')
      return expression.type === 'unknown' ? parseInterval(expression.text ?? '') : undefined;
    if (expression.kind === 'cast' && expression.type === 'interval') {
      const text = String(this.value(expression.operand, 'text', 'an interval'));
      const interval = parseInterval(text);
      if (interval) return interval;
      throw badSql(`'${text}' is not a valid interval`, "Write numbers with units, as in '1 month 2 days 30 minutes'.");
    }
    if (expression.kind !== 'call' || expression.args.length !== 2) return undefined;
    const { name, args } = expression;
    const [left, right] = args.map((arg) => this.interval(arg));
    if (left && right) return name === '+' || name === '-' ? sumOfIntervals(left, signed(name, right)) : undefined;
    const interval = left ?? right;
    if (name !== '*' || !interval) return undefined;
    const factor = this.value(args[left ? 1 : 0]!, 'double precision', 'the factor of an interval');
    return scaleInterval(interval, factor ?? NaN);
  }
}

// The aggregate functions. A measure is one call of such a function, checked against the event's schema.
import type { Span } from '../base/bytes.ts';
import { suggest } from '../base/nearest.ts';
import type { AggregateConfig } from '../config/config.ts';
import { fail } from '../schema/incomputable.ts';
import type { RecordLayout } from '../schema/layout.ts';
import { type AvroType, type Field, findField, nullable } from '../schema/types.ts';
import { cast, constant, widensTo } from '../sql/casts.ts';
import { compile } from '../sql/compile.ts';
import { badSql, type Expression, mapFields, unsupported } from '../sql/tree.ts';
import { type Compiled, inRange, type SqlType, type Value } from '../sql/values.ts';
import type { Accumulator } from './accumulator.ts';
import { Distinct } from './distinct.ts';
import { Count, Extreme, Last, Total } from './exact.ts';
import { Percentile } from './percentile.ts';
import { Top } from './top.ts';
import { savedBytes, type ValueForm, valueForm } from './value-form.ts';

const TOP_MAX = 100;
/** The longest text that `min`, `max` and `last` keep, and the longest that `top` keeps. */
const TEXT_BYTES_MAX = { one: 2 ** 15, top: 2048 };

export interface Measure {
  readonly field: Field;
  /** It goes into the plan's fingerprint, and differs between measures that cannot read each other's saved state. */
  readonly identity: unknown;
  /** Gives the operand's value for the event that the layout last located. The caller skips a null. */
  read(body: Span): Value;
  /** How far its state can grow with the events, in sketches of about 100 KB of the heap. */
  readonly sketches: number;
  start(): Accumulator;
}

interface Built extends Pick<Measure, 'start'> {
  readonly type: AvroType;
  readonly operand?: Compiled;
}

interface Signature {
  readonly usage: string;
  readonly sketches?: number;
  /** Checks the constant that follows the operand. A function that takes none has no check. */
  readonly accepts?: (parameter: number) => boolean;
  build(operand: Compiled, parameter: number, name: string): Built;
}

const LONG: AvroType = { type: 'long' };

/** A value that could not be stored or written must fail as it is read, while its event can still be dead-lettered. */
function bounded(operand: Compiled, bytesMax: number): Compiled {
  const evaluate = (body: Span): Value => {
    const value = operand.evaluate(body);
    if (typeof value === 'bigint') return inRange('bigint', value);
    const isTooLong = typeof value === 'string' && value.length > bytesMax / 8 && savedBytes(value) > bytesMax;
    return isTooLong ? fail(`a text is longer than ${bytesMax} bytes`) : value;
  };
  return { type: operand.type, evaluate };
}

function assertNumber({ type }: Compiled): void {
  if (type === 'unknown' || !widensTo(type, 'double precision'))
    throw badSql(`this is of type ${type}, which is not a number`, 'Add a cast, such as ::numeric.');
}

function total(usage: string, resultOf: Partial<Record<SqlType, SqlType>>, isAverage: boolean): Signature {
  const build = (operand: Compiled): Built => {
    assertNumber(operand);
    const operandForm = valueForm(operand.type);
    const resultForm = valueForm(resultOf[operand.type] ?? operand.type);
    return { type: nullable(resultForm.avro), start: () => new Total(operandForm, resultForm, isAverage) };
  };
  return { usage, build };
}

function keepingOne(usage: string, start: (form: ValueForm) => Accumulator): Signature {
  const build = (operand: Compiled): Built => {
    const form = valueForm(operand.type);
    return { type: nullable(form.avro), operand: bounded(operand, TEXT_BYTES_MAX.one), start: () => start(form) };
  };
  return { usage, build };
}

const FUNCTIONS = new Map<string, Signature>(
  Object.entries({
    count: { usage: 'count(*) or count(VALUE)', build: () => ({ type: LONG, start: () => new Count() }) },
    sum: total('sum(NUMBER)', { integer: 'bigint', bigint: 'numeric' }, false),
    avg: total('avg(NUMBER)', { integer: 'numeric', bigint: 'numeric' }, true),
    min: keepingOne('min(VALUE)', (form) => new Extreme(form, -1)),
    max: keepingOne('max(VALUE)', (form) => new Extreme(form, 1)),
    last: keepingOne('last(VALUE)', (form) => new Last(form)),
    approx_count_distinct: {
      usage: 'approx_count_distinct(VALUE)',
      sketches: 1,
      build({ type }) {
        const { textOf } = valueForm(type);
        return { type: LONG, start: () => new Distinct(textOf) };
      },
    },
    approx_percentile: {
      usage: 'approx_percentile(NUMBER, FRACTION), with a fraction from 0 to 1',
      sketches: 1,
      accepts: (fraction) => fraction >= 0 && fraction <= 1,
      build(operand, fraction) {
        assertNumber(operand);
        const type = nullable({ type: 'double' });
        return { type, operand: cast(operand, 'double precision'), start: () => new Percentile(fraction) };
      },
    },
    top: {
      usage: `top(VALUE, N), with N from 1 to ${TOP_MAX}`,
      sketches: 5,
      accepts: (limit) => Number.isInteger(limit) && limit >= 1 && limit <= TOP_MAX,
      build(operand, limit, name) {
        const form = valueForm(operand.type);
        const fields: Field[] = [
          { name: 'value', type: form.avro },
          { name: 'count', type: LONG },
          { name: 'exact', type: { type: 'boolean' } },
        ];
        const type: AvroType = { type: 'array', items: { type: 'record', name: `evert.top.${name}`, fields } };
        return { type, operand: bounded(operand, TEXT_BYTES_MAX.top), start: () => new Top(form, limit) };
      },
    },
  } satisfies Record<string, Signature>),
);

function numberIn(expression: Expression | undefined): number {
  return expression?.kind === 'literal' && expression.type === 'number' ? Number(expression.text) : Number.NaN;
}

export function measureOf({ name, call }: AggregateConfig['measures'][number], layout: RecordLayout): Measure {
  const signature = FUNCTIONS.get(call.name);
  if (!signature) throw unsupported(`the aggregate ${call.name}`, suggest(call.name, FUNCTIONS.keys()));
  const args = call.args.map((arg) =>
    mapFields(arg, (path) => findField(layout.record, path.join('.'), 'the event').names),
  );
  const { accepts, usage, sketches = 0 } = signature;
  const isStar = call.name === 'count' && args.length === 0;
  if (!isStar && (args.length !== (accepts ? 2 : 1) || accepts?.(numberIn(args[1])) === false))
    throw badSql(`${call.name} cannot take these arguments`, `Write ${usage}.`);
  const given = isStar ? constant('boolean', true) : compile(args[0]!, layout);
  const { type, start, operand = given } = signature.build(given, numberIn(args[1]), name);
  return { field: { name, type }, identity: [call.name, args, given.type], read: operand.evaluate, sketches, start };
}

export function sketchesIn(measures: readonly Measure[]): number {
  return measures.reduce((sum, { sketches }) => sum + sketches, 0);
}

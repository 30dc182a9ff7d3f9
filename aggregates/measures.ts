// The aggregate functions. A measure is one call of such a function, checked against the event's schema.
import type { Span } from '../base/bytes.ts';
import { suggest } from '../base/nearest.ts';
import type { AggregateConfig } from '../config/config.ts';
import type { Place } from '../config/place.ts';
import type { StateTypes } from '../runtime/operators/state-types.ts';
import { warnAt } from '../runtime/warnings.ts';
import { fail } from '../schema/incomputable.ts';
import type { RecordLayout } from '../schema/layout.ts';
import { type AvroType, type Field, nullable } from '../schema/types.ts';
import { cast, constant, widensTo } from '../sql/casts.ts';
import { compile } from '../sql/compile.ts';
import { findPath } from '../sql/paths.ts';
import { badSql, type Expression, mapFields, unsupported } from '../sql/tree.ts';
import { BASIC_TYPES } from '../sql/types/basic.ts';
import { typeOf } from '../sql/types/catalog.ts';
import { type Compiled, inRange, type SqlType, type Value } from '../sql/values.ts';
import { asCapturedText, type Use } from '../sql/warnings.ts';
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

export interface MeasureContext {
  readonly layout: RecordLayout;
  readonly types: StateTypes;
  readonly place: Place;
}

interface Built extends Pick<Measure, 'start'> {
  readonly type: AvroType;
  readonly operand?: Compiled;
}

interface Signature {
  readonly usage: string;
  readonly sketches?: number;
  /** How it compares the values that it keeps. A function of numbers has none, and never takes a value for its text. */
  readonly uses?: readonly Use[];
  /** Checks the constant that follows the operand. A function that takes none has no check. */
  readonly accepts?: (parameter: number) => boolean;
  build(operand: Compiled, parameter: number, name: string): Built;
}

const LONG: AvroType = { type: 'long' };

/** A value that could not be stored or written must fail as it is read, while its event can still be dead-lettered. */
function bounded(operand: Compiled, bytesMax: number): Compiled {
  const { order, postgres } = typeOf(operand);
  // Finding a value's place in its order shows whether the text is valid, as another program's may not be.
  const validate = postgres ? order?.bytes : undefined;
  const evaluate = (body: Span): Value => {
    const value = operand.evaluate(body);
    if (typeof value === 'bigint') return inRange('bigint', value);
    if (typeof value !== 'string') return value;
    if (value.length > bytesMax / 8 && savedBytes(value) > bytesMax) fail(`a text is longer than ${bytesMax} bytes`);
    validate?.(value);
    return value;
  };
  return { ...operand, evaluate };
}

function assertNumber(operand: Compiled): void {
  const { sql, name } = typeOf(operand);
  if (sql !== 'unknown' && widensTo(sql, 'double precision')) return;
  const fix = name === 'interval' ? 'Take extract(epoch from …) of it.' : 'Add a cast, such as ::numeric.';
  throw badSql(`this is of type ${name}, which is not a number`, fix);
}

function total(usage: string, resultOf: Partial<Record<SqlType, SqlType>>, isAverage: boolean): Signature {
  const build = (operand: Compiled): Built => {
    assertNumber(operand);
    const operandForm = valueForm(typeOf(operand));
    const resultForm = valueForm(BASIC_TYPES[resultOf[operand.type] ?? operand.type]);
    return { type: nullable(resultForm.avro), start: () => new Total(operandForm, resultForm, isAverage) };
  };
  return { usage, build };
}

function keepingOne(usage: string, uses: readonly Use[], start: (form: ValueForm) => Accumulator): Signature {
  const build = (operand: Compiled): Built => {
    const form = valueForm(typeOf(operand));
    return { type: nullable(form.avro), operand: bounded(operand, TEXT_BYTES_MAX.one), start: () => start(form) };
  };
  return { usage, uses, build };
}

const FUNCTIONS = new Map<string, Signature>(
  Object.entries({
    count: { usage: 'count(*) or count(VALUE)', uses: [], build: () => ({ type: LONG, start: () => new Count() }) },
    sum: total('sum(NUMBER)', { integer: 'bigint', bigint: 'numeric' }, false),
    avg: total('avg(NUMBER)', { integer: 'numeric', bigint: 'numeric' }, true),
    min: keepingOne('min(VALUE)', ['order'], (form) => new Extreme(form, -1)),
    max: keepingOne('max(VALUE)', ['order'], (form) => new Extreme(form, 1)),
    last: keepingOne('last(VALUE)', [], (form) => new Last(form)),
    approx_count_distinct: {
      usage: 'approx_count_distinct(VALUE)',
      sketches: 1,
      uses: ['equality'],
      build(operand) {
        const { key } = typeOf(operand).order!;
        // The key is taken as the value is read, since that can fail.
        const evaluate = (body: Span): Value => {
          const value = operand.evaluate(body);
          return value === null ? null : key(value);
        };
        return { type: LONG, operand: { type: 'text', evaluate }, start: () => new Distinct() };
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
      uses: ['equality', 'order'],
      accepts: (limit) => Number.isInteger(limit) && limit >= 1 && limit <= TOP_MAX,
      build(operand, limit, name) {
        const form = valueForm(typeOf(operand));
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

/** Where it makes no difference, a captured value is kept as its text, and only the result has its type. */
function operandOf(
  expression: Expression,
  name: string,
  { uses }: Signature,
  { layout, types, place }: MeasureContext,
): Compiled {
  if (!uses) return compile(expression, layout, warnAt(place, types.warnings));
  const { operand, goesBy } = types.compile(expression, layout, uses, name, place);
  if (goesBy === 'type') return operand;
  const text = asCapturedText(operand);
  return goesBy === 'text' ? text : { ...text, dataType: { ...BASIC_TYPES.text, avro: typeOf(operand).avro } };
}

export function measureOf({ name, call }: AggregateConfig['measures'][number], context: MeasureContext): Measure {
  const signature = FUNCTIONS.get(call.name);
  if (!signature) throw unsupported(`the aggregate ${call.name}`, suggest(call.name, FUNCTIONS.keys()));
  const args = call.args.map((arg) =>
    mapFields(arg, (path) => findPath(context.layout.record, path, 'the event').names),
  );
  const { accepts, usage, sketches = 0 } = signature;
  const isStar = call.name === 'count' && args.length === 0;
  if (!isStar && (args.length !== (accepts ? 2 : 1) || accepts?.(numberIn(args[1])) === false))
    throw badSql(`${call.name} cannot take these arguments`, `Write ${usage}.`);
  const given = isStar ? constant('boolean', true) : operandOf(args[0]!, call.name, signature, context);
  const { type, start, operand = given } = signature.build(given, numberIn(args[1]), name);
  return { field: { name, type }, identity: [call.name, args, given.type], read: operand.evaluate, sketches, start };
}

export function sketchesIn(measures: readonly Measure[]): number {
  return measures.reduce((sum, { sketches }) => sum + sketches, 0);
}

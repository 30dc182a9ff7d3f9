// From a declared aggregate or steps, and the shapes of their inputs, to a plan. It reads and writes nothing.

import { measureOf, sketchesIn } from '../../aggregates/measures.ts';
import { withoutLastZeros } from '../../aggregates/value-form.ts';
import { digest } from '../../base/digest.ts';
import type { AggregateConfig, JoinConfig, StepsConfig } from '../../config/config.ts';
import { partitionsOf } from '../../config/joins.ts';
import type { KeyPart } from '../../coordination/cuts.ts';
import type { Names } from '../../coordination/names.ts';
import { versionedName } from '../../coordination/progress.ts';
import type { JoinPlan, Step } from '../../joins/plan.ts';
import { type Hop, keyOf } from '../../joins/route.ts';
import type { JoinInputs } from '../../joins/scope.ts';
import { type KeySource, keyKindOf, keySource } from '../../schema/keys/key-text.ts';
import { RecordLayout } from '../../schema/layout.ts';
import { Schema } from '../../schema/schema.ts';
import { type AvroType, avroName, type Field, findField, type RecordType } from '../../schema/types.ts';
import { assertNames, type Column, columnWriter } from '../../sql/columns.ts';
import { compile } from '../../sql/compile.ts';
import { asCondition } from '../../sql/logic.ts';
import { badSql, type Expression, mapFields, type SelectItem } from '../../sql/tree.ts';

export const OPERATOR_STATE_FORMAT = 1;

export interface OperatorPlan extends JoinPlan {
  /** What events are grouped by, and those columns as a record. Undefined for steps with no state. */
  readonly group?: { readonly columns: readonly Column[]; readonly record: RecordType; readonly key: KeySource[] };
  /** Where the output is a table. */
  readonly tableKey?: readonly KeyPart[];
}

const TOPS_MAX = 4;
const SKETCHES_AN_EVENT_MAX = 1000;
const TIME: AvroType = { type: 'long', logicalType: 'timestamp-millis' };
const WINDOW_FIELDS: readonly Field[] = [
  { name: 'windowStart', type: TIME },
  { name: 'windowEnd', type: TIME },
  { name: 'windowClosed', type: { type: 'boolean' } },
];

type Resolve = (expression: Expression) => Expression;
/** `essence` is all else that the stored state depends on. */
type Particulars = Pick<OperatorPlan, 'output' | 'key' | 'tableKey'> & { readonly essence: unknown };

/** 1.5 and 1.50 are one group. */
const writeDecimalKey: KeySource['write'] = (at, out) => {
  const length = at.takeVarint();
  out.utf8(withoutLastZeros(at.buffer.toString('latin1', at.start, at.start + length)));
};

function groupOf({ operator, name }: JoinConfig, layout: RecordLayout, resolve: Resolve): OperatorPlan['group'] {
  const items =
    operator!.kind === 'aggregate'
      ? operator!.by
      : operator!.by?.map((path) => ({ name: undefined, expression: { kind: 'field', path: [path] } as const }));
  const columns = items?.map((item): Column => {
    if ('star' in item) throw badSql('* cannot be grouped by', 'Name the fields.');
    const expression = resolve(item.expression);
    const named = item.name ?? (expression.kind === 'field' ? expression.path.at(-1) : undefined);
    if (named === undefined) throw badSql('a computed field has no name', 'Write NAME: EXPRESSION.');
    return { name: named, expression, isVerbatim: true };
  });
  if (!columns) return undefined;
  assertNames(columns);
  const fields = columns.map((column) => columnWriter(column, layout).field);
  const record: RecordType = { type: 'record', name: 'Group', fields };
  const key = columns.map(({ name: column, expression }) => {
    const source = keySource(findField(record, column, name));
    const isDecimal = expression.kind !== 'field' && compile(expression, layout).type === 'numeric';
    return isDecimal ? { ...source, write: writeDecimalKey } : source;
  });
  return { columns, record, key };
}

function keyParts(record: RecordType, names: readonly string[], owner: string): KeyPart[] {
  return names.map((name) => {
    const { field } = keySource(findField(record, name, owner));
    return { field: field.names.join('.'), kind: keyKindOf(field.type) };
  });
}

function ofAggregate(
  { name, place, retentionMs }: JoinConfig,
  { window, measures }: AggregateConfig,
  group: RecordType,
  layout: RecordLayout,
): Particulars {
  const compiled = measures.map((measure) => place.at('select', measure.name).check(() => measureOf(measure, layout)));
  const fields = [...group.fields, ...(window ? WINDOW_FIELDS : []), ...compiled.map(({ field }) => field)];
  const output = place.at('select').check(() => {
    assertNames(fields);
    // Each may keep a megabyte, and a window's state must fit in one record.
    if (measures.filter(({ call }) => call.name === 'top').length > TOPS_MAX)
      throw badSql(`there are more than ${TOPS_MAX} calls of top`, 'Move some to another aggregate.');
    const sketches =
      sketchesIn(compiled) * (window && 'everyMs' in window ? Math.ceil(window.sizeMs / window.everyMs) : 1);
    if (sketches > SKETCHES_AN_EVENT_MAX)
      throw badSql(
        `an event would change ${sketches} sketches in its windows, where top counts as 5`,
        `The limit is ${SKETCHES_AN_EVENT_MAX}. Make every longer, or use fewer approximate functions.`,
      );
    return Schema.of({ type: 'record', name: `evert.aggregates.${avroName(name)}`, fields });
  });
  const key = [...group.fields, ...(window ? [WINDOW_FIELDS[0]!] : [])].map((field) => field.name);
  const essence = [window, retentionMs, compiled.map(({ identity }) => identity), output.text];
  return { output, tableKey: keyParts(output.type, key, name), essence };
}

function ofSteps(join: JoinConfig, { schema, fold }: StepsConfig, event: Schema, group?: RecordType): Particulars {
  const { name, place } = join;
  const output = schema ?? event;
  const key = place.at('key').check(() => join.key?.map((path) => keySource(findField(output.type, path, name))));
  const names = group?.fields.map((field) => field.name) ?? [];
  const tableKey = fold === undefined ? undefined : place.at('schema').check(() => keyParts(output.type, names, name));
  return { output, key, tableKey, essence: [key?.map(({ field }) => field.names), tableKey] };
}

/** A table that steps read is held whole, as a join holds a global one. */
function tableSteps({ lookups }: JoinConfig, { event, shapeOf }: JoinInputs): Step[] {
  return lookups.map((lookup) => {
    const { schema: row, key: matched } = shapeOf(lookup);
    return { lookup, on: [], kinds: '', partitions: undefined, input: event, key: [], matched, row, needs: {} };
  });
}

/** Leads to the task of an event's group. Steps with no state have none. */
export function groupHop(names: Names, join: JoinConfig): Hop | undefined {
  const { operator, input, partitions } = join;
  const pathOf = (item: string | SelectItem): string =>
    typeof item === 'string'
      ? item
      : 'expression' in item && item.expression.kind === 'field'
        ? item.expression.path.join('.')
        : '?';
  const by = operator!.by?.map(pathOf).join().toLowerCase();
  const isRepartition = partitions !== partitionsOf(input) || by !== keyOf(join)?.toLowerCase();
  const topic = names.internal('repartition', versionedName(join), `by.${partitions}`);
  return by === undefined ? undefined : { topic, partitions, isRepartition };
}

export function planOperator(names: Names, join: JoinConfig, inputs: JoinInputs): OperatorPlan {
  const { operator, place, input, start } = join;
  const { event } = inputs;
  const layout = new RecordLayout(event.type);
  const resolve: Resolve = (expression) =>
    mapFields(expression, (path) => findField(event.type, path.join('.'), input.name).names);
  const where = place.at('where').check(() => {
    const spelled = join.where && resolve(join.where);
    if (spelled) asCondition('WHERE', compile(spelled, layout));
    return spelled;
  });
  const group = place.at('by').check(() => groupOf(join, layout, resolve));
  const { essence, ...particulars } =
    operator!.kind === 'aggregate'
      ? ofAggregate(join, operator!, group!.record, layout)
      : ofSteps(join, operator!, event, group?.record);

  const hop = groupHop(names, join);
  const fingerprint = digest({
    kind: operator!.kind,
    stream: input.kind === 'stream' ? [input.topic, input.time?.names, input.id?.names] : input.topic,
    where,
    start: typeof start === 'number' ? start : undefined,
    group: group?.columns,
    output: join.topic,
    essence,
  });
  return {
    join,
    event,
    steps: tableSteps(join, inputs),
    hops: hop ? [{ ...hop, number: 0, schema: event }] : [],
    joined: event.type,
    filters: [where ? [where] : []],
    group,
    ...particulars,
    fingerprint,
    traits: [],
    covers: [],
  };
}

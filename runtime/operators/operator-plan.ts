// What the plans of aggregates and steps have in common: a filter, the group of an event, and the way to its task.

import { digest } from '../../base/digest.ts';
import type { AggregateConfig, StepsConfig } from '../../config/config.ts';
import { lookupsOf, partitioningOf, partitionsOf } from '../../config/graph.ts';
import type { Names } from '../../coordination/names.ts';
import { versionedName } from '../../coordination/progress.ts';
import type { KeySource } from '../../schema/keys/key-text.ts';
import { keySource } from '../../schema/keys/key-text.ts';
import { RecordLayout } from '../../schema/layout.ts';
import type { RecordType } from '../../schema/types.ts';
import { findField } from '../../schema/types.ts';
import type { Column } from '../../sql/columns.ts';
import { assertNames, columnWriter } from '../../sql/columns.ts';
import { compile } from '../../sql/compile.ts';
import { asCondition } from '../../sql/logic.ts';
import type { Expression, SelectItem } from '../../sql/tree.ts';
import { badSql, mapFields } from '../../sql/tree.ts';
import type { EventPlan, InputSchemas, LookupPlan, Repartition } from '../plan.ts';
import { inputIdentity, startTimeOf } from '../plan.ts';
import { withoutLastZeros } from './decimal-text.ts';

export const OPERATOR_STATE_FORMAT = 1;

export type OperatorConfig = AggregateConfig | StepsConfig;

/** What events are grouped by. */
export interface Grouping {
  readonly columns: readonly Column[];
  /** A record of just those columns, and how to read the group's key from it. */
  readonly record: RecordType;
  readonly key: readonly KeySource[];
}

export interface OperatorPlan<Stage extends OperatorConfig = OperatorConfig> extends EventPlan {
  readonly stage: Stage;
  readonly where?: Expression;
  /** An operator that groups nothing has no state. */
  readonly group?: Grouping;
  /** The output's key, where the stage names one. */
  readonly key?: readonly KeySource[];
}

/** What a kind of operator adds to the plan. */
export interface OperatorOutput extends Pick<OperatorPlan, 'output' | 'key' | 'tableKey'> {
  /** All else that the stored state depends on. It goes into the fingerprint. */
  readonly identity: unknown;
}

/** Steps name fields, where an aggregate may also group by expressions. */
export function groupItemsOf(stage: OperatorConfig): readonly SelectItem[] | undefined {
  if (stage.kind === 'aggregate') return stage.by;
  return stage.by?.map((path) => ({ expression: { kind: 'field', path: [path] } }));
}

/** 1.5 and 1.50 are one group. */
const writeDecimalKey: KeySource['write'] = (at, out) => {
  const length = at.takeVarint();
  out.utf8(withoutLastZeros(at.buffer.toString('latin1', at.start, at.start + length)));
};

function groupingOf(
  stage: OperatorConfig,
  layout: RecordLayout,
  resolve: (expression: Expression) => Expression,
): Grouping | undefined {
  const columns = groupItemsOf(stage)?.map((item): Column => {
    if ('star' in item) throw badSql('* cannot be grouped by', 'Name the fields.');
    const expression = resolve(item.expression);
    const name = item.name ?? (expression.kind === 'field' ? expression.path.at(-1) : undefined);
    if (name === undefined) throw badSql('a computed field has no name', 'Write NAME: EXPRESSION.');
    return { name, expression, isVerbatim: true };
  });
  if (!columns) return undefined;
  assertNames(columns);
  const fields = columns.map((column) => columnWriter(column, layout).field);
  const record: RecordType = { type: 'record', name: 'Group', fields };
  const key = columns.map(({ name, expression }) => {
    const source = keySource(findField(record, name, stage.name));
    const isDecimal = expression.kind !== 'field' && compile(expression, layout).type === 'numeric';
    return isDecimal ? { ...source, write: writeDecimalKey } : source;
  });
  return { columns, record, key };
}

/** The topic that takes an event to the task of its group. */
export function groupRepartition(names: Names, stage: OperatorConfig): Repartition | undefined {
  const { input, partitions } = stage;
  // A computed value is never what the stream is partitioned by.
  const pathOf = (item: SelectItem): string =>
    'expression' in item && item.expression.kind === 'field' ? item.expression.path.join('.') : '?';
  const by = groupItemsOf(stage)?.map(pathOf).join().toLowerCase();
  if (by === undefined) return undefined;
  const isNeeded = partitions !== partitionsOf(input) || by !== partitioningOf(input)?.toLowerCase();
  return { topic: names.internal('repartition', versionedName(stage), `by.${partitions}`), partitions, isNeeded };
}

export function planOperator<Stage extends OperatorConfig>(
  names: Names,
  stage: Stage,
  { event, shapeOf }: InputSchemas,
  planOutput: (layout: RecordLayout, group: Grouping | undefined) => OperatorOutput,
): OperatorPlan<Stage> {
  const { place, input } = stage;
  const layout = new RecordLayout(event.type);
  const resolve = (expression: Expression): Expression =>
    mapFields(expression, (path) => findField(event.type, path.join('.'), input.name).names);
  const where = place.at('where').check(() => {
    const spelled = stage.where && resolve(stage.where);
    if (spelled) asCondition('WHERE', compile(spelled, layout));
    return spelled;
  });
  const group = place.at('by').check(() => groupingOf(stage, layout, resolve));
  const { identity, ...output } = planOutput(layout, group);
  const repartition = groupRepartition(names, stage);
  const lookups = lookupsOf(stage).map((lookup): LookupPlan => {
    const { schema, key } = shapeOf(lookup);
    return { lookup, partitions: undefined, matched: key, row: schema, needs: {} };
  });
  // Running stages have stored this digest, so no property here may be renamed or moved.
  const fingerprint = digest({
    kind: stage.kind,
    stream: inputIdentity(input),
    where,
    start: startTimeOf(stage),
    group: group?.columns,
    output: stage.topic,
    essence: identity,
  });
  return {
    stage,
    event,
    record: event.type,
    lookups,
    repartitions: repartition ? [{ ...repartition, number: 0, schema: event }] : [],
    where,
    group,
    ...output,
    fingerprint,
    traits: [],
    covers: [],
  };
}

// The plan of a join of tables. Like a view, it keeps the columns that its tables had when its version began. A base
// row's home is the task of its partition.

import { digest } from '../../base/digest.ts';
import { assertFormat, EvertError, hasCode } from '../../base/errors.ts';
import type { AnyTable, TableJoinConfig } from '../../config/config.ts';
import type { KeyPart } from '../../coordination/cuts.ts';
import type { Names } from '../../coordination/names.ts';
import type { Columns } from '../../coordination/table-ledger.ts';
import { assertLiteralsHold, columnTypesOf, expressionsOf } from '../../runtime/column-types.ts';
import type { StageVersion } from '../../runtime/versions.ts';
import { type PlanWarning, warnAt } from '../../runtime/warnings.ts';
import { RecordLayout } from '../../schema/layout.ts';
import { fieldAt } from '../../schema/lost-fields.ts';
import { Schema } from '../../schema/schema.ts';
import { formatType, type RecordType } from '../../schema/types.ts';
import { withPresentLongs } from '../../schema/widening.ts';
import { findPath } from '../../sql/paths.ts';
import { fieldsIn, mapFields, type SortItem } from '../../sql/tree.ts';
import type { TableShape } from '../../store/table-source.ts';
import { type JoinPlan, type KeyForm, type LookupStep, planJoin } from '../plan.ts';
import { retypedColumn, withPresentLabels, withPresentTypes } from './present-types.ts';
import { sortKeyWriter } from './sort-key.ts';

export const STATE_FORMAT = 1;

export interface TableStep extends LookupStep {
  readonly shape: TableShape;
  /** For a lookup with `by`: the order of the rows that share a value. */
  readonly order: readonly SortItem[];
  /** Over how many tasks the looked-up values are spread. */
  readonly spread: number;
  /** A row's own key is the one looked up, and lies in the same task. Nothing then has to be asked or indexed. */
  readonly isAtHome: boolean;
}

export interface TablePlan extends JoinPlan<TableJoinConfig> {
  readonly tableKey: readonly KeyPart[];
  readonly lookups: readonly TableStep[];
  readonly base: TableShape;
  /** The topic and the needed columns of the base table, and then of each lookup's table. */
  readonly needs: readonly (readonly [string, Columns])[];
  readonly tasks: number;
  readonly keys: KeyForm;
}

export function tablesRead({ input, lookups }: TableJoinConfig): AnyTable[] {
  return [...new Set([input, ...lookups.map(({ table }) => table)])];
}

function columnsNamed({ type }: Schema, names: readonly (string | undefined)[]): Columns {
  return Object.fromEntries(
    type.fields.flatMap((field) => (names.includes(field.name) ? [[field.name, formatType(field.type)]] : [])),
  );
}

function orderOf(
  { lookup: { many, by, table, place } }: LookupStep,
  { schema, key }: TableShape,
  warnings: PlanWarning[],
): SortItem[] {
  const order = place.at('orderBy').check(() => {
    const spell = (path: readonly string[]): readonly string[] => findPath(schema.type, path, table.name).names;
    const items = (many?.orderBy ?? []).map((item) => ({ ...item, expression: mapFields(item.expression, spell) }));
    sortKeyWriter(items, new RecordLayout(schema.type), 'typed', warnAt(place.at('orderBy'), warnings));
    return items;
  });
  const isSortable = ({ field, kind }: (typeof key)[number]): boolean =>
    kind === 'integer' && field in columnsNamed(schema, [field]);
  // Other keys are ordered by their text.
  const ties = by && key.every(isSortable) ? key : [];
  return [
    ...order,
    ...ties.map(
      ({ field }): SortItem => ({
        expression: { kind: 'field', path: [field] },
        isDescending: false,
        hasNullsFirst: false,
      }),
    ),
  ];
}

function planOn(
  names: Names,
  join: TableJoinConfig,
  shapeOf: (table: AnyTable) => TableShape,
  keys: KeyForm,
): TablePlan {
  const base = shapeOf(join.input);
  const planFor = (event: Schema): JoinPlan<TableJoinConfig> =>
    planJoin(names, join, { event, shapeOf: ({ table }) => shapeOf(table) }, keys);
  const whole = planFor(base.schema);
  const used = [...(whole.columns ?? []).map(({ expression }) => expression), ...whole.filters.flat()]
    .flatMap(fieldsIn)
    .map(([first]) => first);
  used.push(...whole.lookups.flatMap(({ on }) => on.map((path) => path.split('.')[0])));
  // A change to any other column then leaves the stored row as it is, and so writes nothing.
  const fields = base.schema.type.fields.filter(({ name }) => !whole.columns || used.includes(name));
  const plan = planFor(Schema.of({ ...base.schema.type, fields }));
  const warnings = [...plan.warnings];
  const lookups = plan.lookups.map((step): TableStep => {
    const { lookup, on, kinds, spelling } = step;
    const shape = shapeOf(lookup.table);
    const spread = lookup.by ? base.partitions : shape.partitions;
    const isOwnKey =
      on.join() === base.key.map(({ field }) => field).join() && kinds === base.key.map(({ kind }) => kind).join();
    const order = orderOf(step, shape, warnings);
    const sorted = columnsNamed(
      shape.schema,
      order.flatMap(({ expression }) => fieldsIn(expression)).map(([first]) => first),
    );
    return {
      ...step,
      needs: { ...step.needs, ...sorted },
      shape,
      order,
      spread,
      isAtHome: isOwnKey && spelling === '' && spread === base.partitions,
    };
  });
  const needs = [
    [join.input.topic, columnsNamed(base.schema, used)] as const,
    ...lookups.map(({ lookup, needs }) => [lookup.table.topic, needs] as const),
  ];
  // Rows that are stored already could not take on even an added field, so every edit counts.
  const particulars = lookups.map(({ lookup, order, shape }) => [
    lookup.name,
    lookup.global,
    lookup.many?.limit,
    order,
    shape.partitions,
  ]);
  const fingerprint = digest([plan.fingerprint, plan.traits, particulars, base.partitions]);
  return {
    ...plan,
    fingerprint,
    lookups,
    base,
    keys,
    warnings,
    tableKey: base.key,
    needs,
    tasks: Math.max(base.partitions, ...lookups.map(({ shape }) => shape.partitions)),
  };
}

/** A stored sort key has a label's place, which a label that is added before it changes. */
function movedLabelWarnings({ lookup, order, shape }: TableStep, frozenSchema: string): PlanWarning[] {
  const frozen = new Schema(frozenSchema).type;
  const paths = order.flatMap(({ expression }) => fieldsIn(expression));
  return paths.flatMap((path): PlanWarning[] => {
    const labelsIn = (row: RecordType): readonly string[] => findPath(row, path, '').field.type.postgres?.labels ?? [];
    const present = labelsIn(shape.schema.type);
    if (labelsIn(frozen).every((label, place) => present[place] === label)) return [];
    const message = `the labels of ${lookup.table.name}.${path.join('.')} have changed places since this version began, so its arrays may be out of order until you raise version`;
    return [{ kind: 'limit', message, place: lookup.place.at('orderBy') }];
  });
}

/** `frozen` holds the tables' schemas as they were when the version first ran, and is undefined until then. */
export function planTableJoin(
  names: Names,
  join: TableJoinConfig,
  shapeOf: (table: AnyTable) => TableShape,
  frozen: StageVersion['frozen'],
): TablePlan {
  // Plan against the present columns even for a frozen version, to notice a column that the join names and has lost.
  const present = planOn(names, join, shapeOf, 'typed');
  if (!frozen) return present;
  assertFormat(`the state of join ${join.name}`, frozen.format, STATE_FORMAT);
  const changed = (problem: string): EvertError =>
    new EvertError(
      'JOIN_CHANGED',
      `${join.place}: join ${join.name} cannot go on: ${problem}`,
      `Set version: ${join.version + 1}, which has an output topic and state of its own.`,
    );
  const asItBegan = (table: AnyTable): TableShape => ({
    ...shapeOf(table),
    schema: Schema.of(withPresentLongs(new Schema(frozen.schemas[table.topic]!).type, shapeOf(table).schema.type)),
  });
  const asItWas = (table: AnyTable): TableShape => {
    if (!frozen.schemas[table.topic]) throw changed(`it did not read ${table.name} before`);
    const shape = shapeOf(table);
    return { ...shape, schema: withPresentLabels(asItBegan(table).schema, shape.schema) };
  };
  for (const table of tablesRead(join)) asItWas(table);
  let plan: TablePlan;
  try {
    plan = planOn(names, join, asItWas, frozen.hasTypedState ? 'typed' : 'as-written');
  } catch (error) {
    throw hasCode(error, 'BAD_CONFIG')
      ? changed('it names a column that was not there when this version began')
      : error;
  }
  const kept = [plan.event, ...plan.lookups.map(({ row }) => row)].map((schema) =>
    columnsNamed(
      schema,
      schema.type.fields.map(({ name }) => name),
    ),
  );
  for (const [at, table] of [join.input, ...join.lookups.map((lookup) => lookup.table)].entries()) {
    const was = { ...plan.needs[at]![1], ...kept[at] };
    for (const name of Object.keys(was)) {
      const now = fieldAt(shapeOf(table).schema.type, [name])?.type;
      if (!now) throw join.place.error(`${table.name} has no field "${name}"`, `Set version: ${join.version + 1}.`);
      if (was[name] !== formatType(now))
        throw changed(`column ${name} of ${table.name} has another type than when this version began`);
    }
    const retyped = retypedColumn(table, asItBegan(table).schema.type, shapeOf(table).schema.type, Object.keys(was));
    if (retyped) throw changed(`${retyped} since this version began`);
  }
  const began = planOn(names, join, asItBegan, plan.keys);
  assertLiteralsHold(plan, columnTypesOf(began.record, expressionsOf(began)));
  const moved = plan.lookups.flatMap((step) => movedLabelWarnings(step, frozen.schemas[step.lookup.table.topic]!));
  return { ...plan, output: withPresentTypes(plan.output, present.output), warnings: [...present.warnings, ...moved] };
}

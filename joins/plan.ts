// From a declared join and the shapes of its inputs to the steps that carry it out. It reads and writes nothing.
import { digest } from '../base/digest.ts';
import { EvertError } from '../base/errors.ts';
import { matchName } from '../base/nearest.ts';
import { type JoinConfig, kindOf, type LookupConfig } from '../config/config.ts';
import type { Place } from '../config/place.ts';
import type { KeyPart, PlanSignature } from '../coordination/cuts.ts';
import type { Names } from '../coordination/names.ts';
import type { Columns } from '../coordination/table-ledger.ts';
import { type KeySource, keyKindOf, keySource } from '../schema/keys/key-text.ts';
import { RecordLayout } from '../schema/layout.ts';
import { Schema } from '../schema/schema.ts';
import { avroName, describeType, findField, formatType, nullable, type RecordType } from '../schema/types.ts';
import { assertNames, type Column, columnWriter } from '../sql/columns.ts';
import { compile } from '../sql/compile.ts';
import { asCondition } from '../sql/logic.ts';
import { badSql, conjuncts, type Expression, fieldsIn, mapFields, type SelectItem } from '../sql/tree.ts';
import type { TableShape } from '../store/table-source.ts';
import { type Hop, route, type Stop } from './route.ts';
import { type JoinInputs, Scope } from './scope.ts';

/** One lookup. */
export interface Step extends Stop {
  readonly hop?: Hop;
  /** The event, and the results of the steps before. */
  readonly input: Schema;
  readonly key: readonly KeySource[];
  /** The columns that the key is compared with. */
  readonly matched: readonly KeyPart[];
  /** The fields that are taken from the row. */
  readonly row: Schema;
  readonly needs: Columns;
}

export interface JoinPlan extends PlanSignature {
  readonly join: JoinConfig;
  readonly event: Schema;
  readonly steps: readonly Step[];
  /** The event and every result, in the order of the steps. */
  readonly joined: RecordType;
  /** The parts of `where`, by the number of steps after which each can be tested. */
  readonly filters: readonly (readonly Expression[])[];
  /** Undefined when the output is the joined record itself. */
  readonly columns?: readonly Column[];
  readonly output: Schema;
  /** Of the output. */
  readonly key?: readonly KeySource[];
  /** The traits of any earlier plan whose output this one still holds. */
  readonly covers: readonly string[];
  /** The repartitions, in the order in which an event takes them. */
  readonly hops: readonly (Hop & { readonly number: number; readonly schema: Schema })[];
}

export function planJoin(names: Names, join: JoinConfig, given: JoinInputs): JoinPlan {
  const inputs: JoinInputs = { event: given.event, shapeOf: (lookup) => asLookedUp(lookup, given.shapeOf(lookup)) };
  const at = (key: string): Place => join.place.at(join.isStatement ? 'sql' : key);
  const scope = new Scope(join, inputs);
  const items = at('select').check(() => (join.select ?? [{ star: true }]).map((item) => resolveItem(scope, item)));
  const where = at('where').check(() => join.where && mapFields(join.where, scope.resolve));
  const stops = join.lookups.map((lookup, index) =>
    stopOf(scope, lookup, join.lookups.slice(0, index), inputs.shapeOf(lookup)),
  );

  const name = `evert.joins.${avroName(join.name)}`;
  let joined: RecordType = { type: 'record', name, fields: inputs.event.type.fields };
  const steps = (join.asTable ? stops : route(names, join, stops)).map((stop): Step => {
    const { lookup } = stop;
    const input = Schema.of(joined);
    const row = Schema.of({ type: 'record', name: `${name}.${lookup.name}Row`, fields: scope.rowFields(lookup) });
    const result = lookup.many
      ? { type: { type: 'array', items: row.type } as const, default: [] }
      : { type: nullable(row.type), default: null };
    joined = { ...joined, fields: [...joined.fields, { name: lookup.name, ...result }] };
    const shape = inputs.shapeOf(lookup);
    const keyColumns = shape.schema.type.fields.filter((field) => shape.key.some((part) => part.field === field.name));
    const needs = Object.fromEntries(
      [...keyColumns, ...scope.neededFields(lookup)].map((field) => [field.name, formatType(field.type)]),
    );
    return { ...stop, input, row, needs, matched: shape.key, key: lookupKey(stop, input.type, shape) };
  });

  const layout = new RecordLayout(joined);
  const filters = [...steps, 'end'].map((): Expression[] => []);
  for (const part of conjuncts(where)) {
    at('where').check(() => asCondition('WHERE', compile(part, layout)));
    const uses = ({ lookup }: Step): boolean => fieldsIn(part).some(([first]) => first === lookup.name);
    filters[steps.findLastIndex(uses) + 1]!.push(part);
  }
  const columns = items.flatMap((item) => columnsOf(item, join, inputs.event.type, scope));
  const output = at('select').check(() => {
    assertNames(columns);
    return Schema.of({ type: 'record', name, fields: columns.map((column) => columnWriter(column, layout).field) });
  });
  const key = join.place
    .at('key')
    .check(() => join.key?.map((path) => keySource(findField(output.type, path, join.name))));
  const isJoinedItself = columns.every(({ isVerbatim }) => isVerbatim) && output.text === formatType(joined);
  const plan = {
    join,
    event: inputs.event,
    steps,
    hops: steps.flatMap(({ hop, input }, number) => (hop ? { ...hop, number, schema: input } : [])),
    joined,
    filters,
    columns: isJoinedItself ? undefined : columns,
    output,
    key,
  };
  return { ...plan, ...signature(plan, scope, where, items, columns) };
}

/** With `by`, those columns stand for the table's key. */
function asLookedUp({ by, table, place }: LookupConfig, shape: TableShape): TableShape {
  const key = by?.map((column): KeyPart => {
    const { names, type } = place
      .at('by')
      .check(() => keySource(findField(shape.schema.type, column, table.name)).field);
    return { field: names.join('.'), kind: keyKindOf(type) };
  });
  if (key && shape.foreign)
    throw place.at('by').error(`${table.name} is not captured by Evert`, 'Give the table these columns as its key.');
  return key ? { ...shape, key } : shape;
}

/** A star comes out as `*`, as the empty name for the stream's, or with its lookup's own name. */
function resolveItem(scope: Scope, item: SelectItem): SelectItem {
  if ('star' in item) {
    if (item.of === undefined) return item;
    const lookup = scope.lookupNamed(item.of);
    if (!lookup && !scope.isStream(item.of))
      throw badSql(`there is nothing called "${item.of}"`, 'Name the stream or a lookup.');
    if (lookup?.many) throw badSql(`${lookup.name} is an array, so it has no columns`, `Select ${lookup.name} whole.`);
    return { star: true, of: lookup ? scope.resolve([lookup.name])[0] : '' };
  }
  const expression = mapFields(item.expression, scope.resolve);
  const name = item.name ?? (expression.kind === 'field' ? expression.path.at(-1) : undefined);
  if (name === undefined) throw badSql('a computed field has no name', 'Give it one with AS.');
  return { name, expression };
}

function columnsOf(item: SelectItem, join: JoinConfig, event: RecordType, scope: Scope): Column[] {
  const column = (...path: string[]): Column => ({
    name: path.at(-1)!,
    expression: { kind: 'field', path },
    isVerbatim: path.length === 1,
  });
  if (!('star' in item)) {
    const { name = '', expression } = item;
    const isLookup =
      expression.kind === 'field' && expression.path.join() === name && scope.lookupNamed(name) !== undefined;
    return [{ name, expression, isVerbatim: isLookup }];
  }
  if (item.of) return scope.rowFields(scope.lookupNamed(item.of)!).map(({ name }) => column(item.of!, name));
  return [...event.fields, ...(item.of === '' ? [] : join.lookups)].map(({ name }) => column(name));
}

function stopOf(scope: Scope, lookup: LookupConfig, before: readonly LookupConfig[], shape: TableShape): Stop {
  const { on, table, place } = lookup;
  const columns = shape.key.map((part) => part.field);
  const pairs = columns.map((name, index) =>
    on.find(({ column }, at) => (column === undefined ? at === index : matchName(column, columns) === name)),
  );
  if (on.length !== columns.length || pairs.includes(undefined)) {
    throw place
      .at('on')
      .error(
        `${lookup.by ? 'by' : `the key of ${table.name}`} is (${columns.join(', ')})`,
        `Give one field for each of these columns, and no others.${lookup.by ? '' : ' To match other columns, name them in by.'}`,
      );
  }
  return {
    lookup,
    on: pairs.map((pair) => place.at('on').check(() => scope.resolve(pair!.path, before).join('.'))),
    kinds: shape.key.map(({ kind }) => kind).join(),
    partitions: lookup.global || shape.foreign || lookup.by ? undefined : shape.partitions,
  };
}

function lookupKey({ lookup: { table, place }, on }: Stop, input: RecordType, { key }: TableShape): KeySource[] {
  return key.map(({ field: column, kind }, index) =>
    place.at('on').check(() => {
      const field = findField(input, on[index]!, 'the record');
      if (field.type.type !== 'string' && kind !== 'text' && keyKindOf(field.type) !== kind) {
        const problem = `${on[index]} is of type ${describeType(field.type)}, and can never equal the ${kind} ${table.name}.${column}`;
        throw badSql(problem, "Name the field that holds the table's key.");
      }
      return keySource(field, kind);
    }),
  );
}

function signature(
  { join, steps, key }: Pick<JoinPlan, 'join' | 'steps' | 'key'>,
  scope: Scope,
  where: Expression | undefined,
  items: readonly SelectItem[],
  columns: readonly Column[],
): Pick<JoinPlan, 'fingerprint' | 'traits' | 'covers'> {
  const { input: stream, start } = join;
  const identify = ({ lookup, on }: Step): string =>
    JSON.stringify([lookup.name, lookup.table.topic, on, lookup.required, lookup.lookaheadMs, lookup.by]);
  const fingerprint = digest({
    stream: stream.kind === 'stream' ? [stream.topic, stream.time?.names, stream.id?.names] : stream.topic,
    required: steps
      .filter(({ lookup }) => lookup.required)
      .map(identify)
      .sort(),
    where,
    start: typeof start === 'number' ? start : undefined,
    output: [join.topic, key?.map(({ field }) => field.names)],
  });
  // What a star stands for changes with the schemas, so the star is the trait, and its fields are only covered.
  const named = ({ name, expression }: Pick<Column, 'expression'> & { name?: string }): unknown => [name, expression];
  const ofItem = (item: SelectItem): unknown[] =>
    !('star' in item)
      ? [named(item)]
      : item.of !== undefined
        ? [item]
        : [{ star: true, of: '' }, ...columns.filter(({ name }) => scope.lookupNamed(name)).map(named)];
  const ofStep = (step: Step, withOpenEnded: boolean): unknown[] => {
    const { lookup, row, hop } = step;
    const isOpenEnded = scope.isOpenEnded(lookup);
    const fields = [
      ...(isOpenEnded ? ['*'] : []),
      ...(isOpenEnded && !withOpenEnded ? [] : row.type.fields.map(({ name }) => name)),
    ];
    return [identify(step), ...(hop ? [hop.topic] : []), ...fields.map((field) => [lookup.name, field])];
  };
  const traits = [...items.flatMap(ofItem), ...steps.flatMap((step) => ofStep(step, false))];
  const covers = [...traits, ...columns.map(named), ...steps.flatMap((step) => ofStep(step, true))];
  const short = (trait: unknown): string => digest(trait, 8);
  return { fingerprint, traits: traits.map(short), covers: covers.map(short) };
}

/** An edit that only adds output can go on from a cut. */
export function assertContinues({ join, fingerprint, covers }: JoinPlan, cut: PlanSignature | undefined): void {
  if (cut === undefined || (cut.fingerprint === fingerprint && cut.traits.every((trait) => covers.includes(trait))))
    return;
  throw new EvertError(
    'JOIN_CHANGED',
    `${join.place}: ${kindOf(join)} ${join.name} has changed${join.asTable || join.operator ? '' : ' by more than added output'} since it last wrote ${join.topic}`,
    `Undo the change, or set version: ${join.version + 1}, which has an output topic and state of its own.`,
  );
}

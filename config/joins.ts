// A join's entry, in either of its two forms, as one JoinConfig.
import { matchName, suggest } from '../base/nearest.ts';
import { FOREVER_MS } from '../base/time.ts';
import { versionedName } from '../coordination/progress.ts';
import { parseExpression, parseSelectItems, parseSortItem, parseStatement } from '../sql/parse.ts';
import type { SelectItem } from '../sql/tree.ts';
import {
  type AnyTable,
  type Config,
  type JoinConfig,
  type LookupConfig,
  type SharedTable,
  type SourceConfig,
  sourceOfKind,
} from './config.ts';
import { DEFAULT_PARTITIONS, FIELD_RULE, LOOKUP_NAME, LOOKUPS_MAX, type Parts } from './file-format.ts';
import type { Place } from './place.ts';

type Entry = Parts['joins'][string];
type Query = Pick<JoinConfig, 'input' | 'inputAlias' | 'lookups' | 'where' | 'select'>;

const GATHERED_BY_DEFAULT = 100;

export function refer(config: Config, place: Place) {
  const fail = (problem: string, fix: string): Error => place.error(problem, fix);
  const named = (name: string): SourceConfig | undefined =>
    config.sources.has(name) ? config.sources.get(name) : undefined;
  const asTable = (name: string): AnyTable | undefined => {
    const source = named(name);
    return source?.kind === 'join' ? source.asTable : source?.kind === 'table' ? source : undefined;
  };
  const stream = (name: string): SourceConfig => {
    if (asTable(name))
      throw fail(`"${name}" is a table, not a stream`, 'To join a table, write table in place of stream.');
    return sourceOfKind(config, ['stream', 'changes', 'join'], name, fail);
  };
  return {
    stream,
    table: (name: string): AnyTable => asTable(name) ?? sourceOfKind(config, ['table'], name, fail),
    either: (name: string): SourceConfig => asTable(name) ?? stream(name),
  };
}

/** What a lookup has in both forms of a join. `columns` are those that its `on` names. */
function optionsOf(entry: Partial<Entry['lookup'][string]>, columns: readonly string[], at: Place) {
  const { many, orderBy, limit, global = false, lookahead = 0 } = entry;
  const by = entry.by ?? (many && columns.length > 0 ? columns : undefined);
  if (many && !by) throw at.error('many needs to know which columns point at this row', 'Name them in by.');
  if (!many && (orderBy || limit)) throw at.error('orderBy and limit are for a lookup of many rows', 'Add many: true.');
  if (by && lookahead > 0) throw at.at('lookahead').error('lookahead cannot stand beside by', 'Remove one of them.');
  const sortItems = (orderBy ?? []).map((text, index) => at.at('orderBy', index).check(() => parseSortItem(text)));
  return {
    by,
    many: many ? { orderBy: sortItems, limit: limit ?? GATHERED_BY_DEFAULT } : undefined,
    global,
    lookaheadMs: lookahead,
  };
}

function given<Value>(value: Value | undefined, place: Place, fix: string): Value {
  if (value === undefined) throw place.error(`${place.path.join('.')} is missing`, fix);
  return value;
}

export function selectItems(select: NonNullable<Entry['select']>, place: Place): SelectItem[] {
  const read = (item: string | Record<string, string>, at: Place): SelectItem[] =>
    typeof item === 'string'
      ? at.check(() => parseSelectItems(item))
      : Object.entries(item).map(([name, text]) => ({
          name,
          expression: at.at(name).check(() => parseExpression(text)),
        }));
  return Array.isArray(select) ? select.flatMap((item, index) => read(item, place.at(index))) : read(select, place);
}

function fromKeys(config: Config, { stream, table: base, lookup, where, select }: Entry, place: Place): Query {
  if (stream !== undefined && base !== undefined)
    throw place.at('table').error('table cannot stand beside stream', 'Keep one of them.');
  const input =
    base === undefined
      ? refer(config, place.at('stream')).stream(
          given(stream, place.at('stream'), 'Name a stream or a table, or write sql.'),
        )
      : refer(config, place.at('table')).table(base);
  const lookups = Object.entries(lookup).map(([name, entry]): LookupConfig => {
    const at = place.at('lookup', name);
    const table = refer(config, at.at('table')).table(given(entry.table, at.at('table'), 'Name a table.'));
    const on = given(entry.on, at.at('on'), "Name the field that holds the table's key.");
    const pairs = Array.isArray(on) ? on.map((field) => [undefined, field] as const) : Object.entries(on);
    return {
      name,
      place: at,
      table,
      on: pairs.map(([column, field]) => ({ column, path: field.split('.') })),
      fields: given(entry.fields, at.at('fields'), 'List the columns to take, or write "*".'),
      required: entry.required ?? false,
      ...optionsOf(entry, Array.isArray(on) ? [] : Object.keys(on), at),
    };
  });
  if (lookups.length === 0 && where === undefined && select === undefined) {
    throw place.error('there is no lookup', 'Give the join a lookup, a where or a select.');
  }
  return {
    input,
    inputAlias: input.name,
    lookups,
    where: where === undefined ? undefined : place.at('where').check(() => parseExpression(where)),
    select: select === undefined ? undefined : selectItems(select, place.at('select')),
  };
}

/** Beside a statement, `lookup` holds only what SQL has no word for. */
function fromStatement(config: Config, entry: Entry, place: Place): Query {
  const at = place.at('sql');
  const { from, joins, where, select } = at.check(() => parseStatement(entry.sql!));
  const aliases = joins.map(({ alias }) => alias);
  const options = new Map<string, Entry['lookup'][string]>();
  const refuseRepeats = (within: object, keys: readonly string[], spot: Place): void => {
    const key = keys.find((other) => within[other as keyof object] !== undefined);
    if (key) throw spot.at(key).error(`${key} cannot stand beside sql`, 'Say it in the statement.');
  };
  refuseRepeats(entry, ['stream', 'table', 'where', 'select'], place);
  for (const [name, lookup] of Object.entries(entry.lookup)) {
    const alias = matchName(name, aliases);
    if (!alias)
      throw place.at('lookup', name).error(`the statement joins nothing as "${name}"`, suggest(name, aliases));
    refuseRepeats(lookup, ['table', 'on', 'fields', 'required'], place.at('lookup', name));
    options.set(alias, lookup);
  }
  if (joins.length > LOOKUPS_MAX)
    throw at.error(`there are ${joins.length} tables here`, `The limit is ${LOOKUPS_MAX}.`);
  const lookups = joins.map(({ name, alias, on, isInner }): LookupConfig => {
    if (!LOOKUP_NAME.test(alias) || alias === from.alias)
      throw at.error(`${name} needs an alias of its own`, FIELD_RULE);
    return {
      name: alias,
      place: at,
      table: refer(config, at).table(name),
      on,
      required: isInner,
      ...optionsOf(
        options.get(alias) ?? {},
        on.map(({ column }) => column),
        place.at('lookup', alias),
      ),
    };
  });
  const everything = [from.alias, ...aliases].map((of) => ({ star: true as const, of }));
  const items = select.flatMap((item) => ('star' in item && item.of === undefined ? everything : item));
  return { input: refer(config, at).either(from.name), inputAlias: from.alias, lookups, where, select: items };
}

/** What the join reads, as it is spelled. */
export function upstreamNames({ sql, stream, table, lookup }: Entry, place: Place): string[] {
  if (sql === undefined)
    return [stream, table, ...Object.values(lookup).map((one) => one.table)].filter((name) => name !== undefined);
  const { from, joins } = place.at('sql').check(() => parseStatement(sql));
  return [from, ...joins].map(({ name }) => name);
}

function assertFitsKind({ input, lookups }: Query, entry: Entry, place: Place): void {
  if (input.kind !== 'table') {
    const gathering = lookups.find(({ many }) => many);
    if (gathering)
      throw gathering.place
        .at('many')
        .error('many is for a join of tables', 'Gather the rows in one, and look that up.');
    return;
  }
  const { key, start, beyondHistory, maxWait, retention } = entry;
  const isGiven = {
    key,
    start: start !== 'earliest',
    beyondHistory: beyondHistory !== 'nearest',
    maxWait: maxWait < FOREVER_MS,
    retention: retention < FOREVER_MS,
  };
  const [stray] =
    Object.entries({ ...isGiven, lookahead: lookups.some(({ lookaheadMs }) => lookaheadMs > 0) }).find(
      ([, value]) => value,
    ) ?? [];
  if (stray) throw place.at(stray).error(`${stray} is for a join of a stream`, 'Remove it.');
  const foreign = [input, ...lookups.map(({ table }) => table)].find(
    (table) => table.connector === undefined && table.external,
  );
  if (foreign)
    throw place.error(`${foreign.name} is not captured by Evert`, 'Capture it, or look it up from a stream.');
}

export function markAwaited({ join }: { readonly join?: JoinConfig }): void {
  if (!join) return;
  join.isAwaited = true;
  for (const table of [join.input as AnyTable, ...join.lookups.map((lookup) => lookup.table)]) markAwaited(table);
}

/** Until the log says how many partitions a table of another deployment has. */
export function partitionsOf(source: SourceConfig): number {
  return 'partitions' in source ? source.partitions : (source.join?.partitions ?? DEFAULT_PARTITIONS);
}

/** What joins, aggregates and steps have alike. */
export function commonKeys(
  { names }: Config,
  name: string,
  entry: Parts['joins' | 'aggregates' | 'steps'][string],
  place: Place,
  input: SourceConfig,
): Omit<JoinConfig, Exclude<keyof Query, 'input'> | 'isStatement' | 'beyondHistory' | 'maxWaitMs'> {
  const { version, start, standbys, topicSettings } = entry;
  return {
    kind: 'join',
    name,
    place,
    input,
    version,
    start,
    standbys,
    topicSettings,
    topic: versionedName({ name: entry.topic ?? names.topic(name), version }),
    partitions: entry.partitions ?? partitionsOf(input),
    retentionMs: entry.retention,
    cacheBytes: entry.cache,
  };
}

export function outputTable(join: JoinConfig): SharedTable {
  const { name, place, topic } = join;
  return { kind: 'table', name, place, topic, external: false, format: 'avro', join };
}

export function addJoin(config: Config, name: string, entry: Entry, place: Place): void {
  const query = entry.sql === undefined ? fromKeys(config, entry, place) : fromStatement(config, entry, place);
  assertFitsKind(query, entry, place);
  const join: JoinConfig = {
    ...commonKeys(config, name, entry, place, query.input),
    ...query,
    isStatement: entry.sql !== undefined,
    key: entry.key,
    beyondHistory: entry.beyondHistory,
    maxWaitMs: entry.maxWait,
  };
  if (query.input.kind === 'table') join.asTable = outputTable(join);
  else for (const { table } of query.lookups) markAwaited(table);
  config.sources.add(join);
}

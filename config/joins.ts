// A join's entry, in either of its two forms, as one JoinConfig.
import { matchName, suggest } from '../base/nearest.ts';
import { versionedName } from '../log/progress.ts';
import { parseExpression, parseSelectItems, parseStatement } from '../sql/parse.ts';
import type { SelectItem } from '../sql/tree.ts';
import { type Config, type JoinConfig, type LookupConfig, sourceOfKind } from './config.ts';
import { FIELD_RULE, LOOKUP_NAME, LOOKUPS_MAX, type Parts } from './file-format.ts';
import type { Place } from './place.ts';

type Entry = Parts['joins'][string];
type Query = Pick<JoinConfig, 'stream' | 'streamAlias' | 'lookups' | 'where' | 'select'>;

function refer(config: Config, place: Place) {
  const fail = (problem: string, fix: string): Error => place.error(problem, fix);
  return {
    stream: (name: string) => sourceOfKind(config, ['stream', 'changes', 'join'], name, fail),
    table: (name: string) => sourceOfKind(config, ['table'], name, fail),
  };
}

function given<Value>(value: Value | undefined, place: Place, fix: string): Value {
  if (value === undefined) throw place.error(`${place.path.join('.')} is missing`, fix);
  return value;
}

function selectItems(select: NonNullable<Entry['select']>, place: Place): SelectItem[] {
  const read = (item: string | Record<string, string>, at: Place): SelectItem[] =>
    typeof item === 'string'
      ? at.check(() => parseSelectItems(item))
      : Object.entries(item).map(([name, text]) => ({
          name,
          expression: at.at(name).check(() => parseExpression(text)),
        }));
  return Array.isArray(select) ? select.flatMap((item, index) => read(item, place.at(index))) : read(select, place);
}

function fromKeys(config: Config, { stream: streamName, lookup, where, select }: Entry, place: Place): Query {
  const stream = refer(config, place.at('stream')).stream(
    given(streamName, place.at('stream'), 'Name a stream, or write sql.'),
  );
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
      global: entry.global,
      lookaheadMs: entry.lookahead,
    };
  });
  if (lookups.length === 0 && where === undefined && select === undefined) {
    throw place.error('there is no lookup', 'Give the join a lookup, a where or a select.');
  }
  return {
    stream,
    streamAlias: stream.name,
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
  refuseRepeats(entry, ['stream', 'where', 'select'], place);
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
    const { global = false, lookahead = 0 } = options.get(alias) ?? {};
    return {
      name: alias,
      place: at,
      table: refer(config, at).table(name),
      on,
      required: isInner,
      global,
      lookaheadMs: lookahead,
    };
  });
  const everything = [from.alias, ...aliases].map((of) => ({ star: true as const, of }));
  const items = select.flatMap((item) => ('star' in item && item.of === undefined ? everything : item));
  return { stream: refer(config, at).stream(from.name), streamAlias: from.alias, lookups, where, select: items };
}

/** What the join reads its events from, as it is spelled. */
export function upstreamName({ sql, stream }: Entry, place: Place): string | undefined {
  return sql === undefined ? stream : place.at('sql').check(() => parseStatement(sql)).from.name;
}

export function addJoin(config: Config, name: string, entry: Entry, place: Place): void {
  const query = entry.sql === undefined ? fromKeys(config, entry, place) : fromStatement(config, entry, place);
  const { version, key, start, beyondHistory, standbys, topicSettings } = entry;
  config.sources.add({
    kind: 'join',
    name,
    place,
    ...query,
    isStatement: entry.sql !== undefined,
    version,
    key,
    start,
    beyondHistory,
    standbys,
    topicSettings,
    topic: versionedName({ name: entry.topic ?? config.names.topic(name), version }),
    partitions: entry.partitions ?? query.stream.partitions,
    retentionMs: entry.retention,
    cacheBytes: entry.cache,
    maxWaitMs: entry.maxWait,
  });
}

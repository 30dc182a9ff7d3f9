// The entries of aggregates and steps. Each becomes a JoinConfig, since it runs on a join's tasks and transactions.
import { resolve } from 'node:path';
import { FOREVER_MS } from '../base/time.ts';
import { parseAggregateCall } from '../sql/aggregate-call.ts';
import { parseExpression } from '../sql/parse.ts';
import type { AggregateConfig, Config, JoinConfig, LookupConfig, SourceConfig, StepsConfig } from './config.ts';
import type { Parts } from './file-format.ts';
import { commonKeys, markAwaited, outputTable, refer, selectItems } from './joins.ts';
import { readSchema } from './named-files.ts';
import type { Place } from './place.ts';

type AggregateEntry = Parts['aggregates'][string];
type StepsEntry = Parts['steps'][string];

const WINDOWS_AN_EVENT_MAX = 1000;

function operatorJoin(
  config: Config,
  name: string,
  entry: AggregateEntry | StepsEntry,
  place: Place,
  operator: AggregateConfig | StepsConfig,
): JoinConfig {
  const input = refer(config, place.at('stream')).stream(entry.stream);
  const { where } = entry;
  return {
    ...commonKeys(config, name, entry, place, input),
    operator,
    inputAlias: input.name,
    isStatement: false,
    lookups: [],
    where: where === undefined ? undefined : place.at('where').check(() => parseExpression(where)),
    beyondHistory: 'nearest',
    maxWaitMs: FOREVER_MS,
  };
}

/** Windows and timers go by the event time that every stage before them has reached. */
function markClocked(source: SourceConfig): void {
  if (source.kind !== 'join') return;
  source.isClocked = true;
  markClocked(source.input);
}

function windowOf({ window, retention }: AggregateEntry, place: Place): AggregateConfig['window'] {
  if (!window && retention < FOREVER_MS)
    throw place.at('retention').error('retention is for the rows of windows', 'Remove it, or give a window.');
  if (!window) return undefined;
  const [at, { size, every = size, gap }] = [place.at('window'), window];
  if (gap !== undefined && every === undefined) return { gapMs: gap };
  if (size === undefined || every === undefined || gap !== undefined)
    throw at.error('the kind of the window is not clear', 'Give a size, a size and every, or a gap.');
  if (every > size) throw at.at('every').error('some events would fall between windows', 'Make every at most size.');
  if (size / every > WINDOWS_AN_EVENT_MAX)
    throw at
      .at('every')
      .error(`an event would be in ${Math.ceil(size / every)} windows`, `The limit is ${WINDOWS_AN_EVENT_MAX}.`);
  return { sizeMs: size, everyMs: every };
}

export function addAggregate(config: Config, name: string, entry: AggregateEntry, place: Place): void {
  const window = windowOf(entry, place);
  const join = operatorJoin(config, name, entry, place, {
    kind: 'aggregate',
    by: entry.by === undefined ? [] : selectItems(entry.by, place.at('by')),
    window,
    graceMs: entry.grace,
    measures: Object.entries(entry.select).map(([measure, text]) => ({
      name: measure,
      call: place.at('select', measure).check(() => parseAggregateCall(text)),
    })),
  });
  Object.assign(join, { asTable: outputTable(join), isClocked: true });
  if (window) markClocked(join.input);
  config.sources.add(join);
}

function assertFolds({ fold, by, schema, key, retention }: StepsEntry, place: Place): void {
  if (fold === undefined) return;
  if (!by) throw place.at('fold').error('a fold needs to know whose events to fold', 'Name the fields in by.');
  if (!schema) throw place.at('fold').error('a fold needs the schema of its rows', 'Name an Avro file in schema.');
  const stray = key ? 'key' : retention < FOREVER_MS ? 'retention' : undefined;
  if (stray) throw place.at(stray).error(`${stray} is for steps that write a stream`, 'Remove it.');
}

export function addSteps(config: Config, name: string, entry: StepsEntry, place: Place): void {
  const { module, run = [], fold, by, schema, tables = [], key } = entry;
  if (run.length === 0 && fold === undefined) throw place.error('there is no step', 'Name some in run, or a fold.');
  assertFolds(entry, place);
  const steps = run.map((item, index) => {
    const [step, second] = typeof item === 'string' ? [[item, undefined] as const] : Object.entries(item);
    if (step && !second) return { name: step[0], options: step[1] ?? undefined };
    throw place.at('run', index).error('this is not one step', 'Write NAME, or NAME: { its options }.');
  });
  const lookups = tables.map((spelled, index): LookupConfig => {
    const at = place.at('tables', index);
    const table = refer(config, at).table(spelled);
    return { name: table.name, place: at, table, on: [], required: false, global: true, lookaheadMs: 0 };
  });
  const operator: StepsConfig = {
    kind: 'steps',
    module: module && resolve(place.file.directory, module),
    run: steps,
    fold,
    by,
    schema: schema === undefined ? undefined : readSchema(schema, place.at('schema')),
  };
  const join: JoinConfig = { ...operatorJoin(config, name, entry, place, operator), lookups, key };
  if (fold !== undefined) join.asTable = outputTable(join);
  if (by) markClocked(join);
  for (const { table } of lookups) markAwaited(table);
  config.sources.add(join);
}

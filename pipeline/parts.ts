import { EvertError } from '../base/errors.ts';
import { matchName, suggest } from '../base/nearest.ts';
import type { AnyTable, Config, PartConfig, SourceConfig, StreamConfig } from '../config/config.ts';

/** The parts with these names, or all of them, upstream ones first. */
export function selectParts(
  { connectors, sources, archives, indexes }: Config,
  names: readonly string[] = [],
): PartConfig[] {
  const isChosen = (name: string): boolean => names.length === 0 || matchName(name, names) !== undefined;
  // A source that lacks a variable may be a join, and says what it lacks when it is asked for.
  const notJoins = sources.usable().flatMap(({ kind, name }) => (kind === 'join' ? [] : [name]));
  const joins = sources.names().filter((name) => !notJoins.includes(name));
  const valid = [...connectors.names(), ...joins, ...archives.names(), ...indexes.names()];
  const unknown = names.find((name) => matchName(name, [...new Set(valid)]) === undefined);
  if (unknown !== undefined) {
    throw new EvertError('BAD_USAGE', `there is no part "${unknown}"`, suggest(unknown, valid));
  }
  return [
    ...connectors.names().flatMap((name) => (isChosen(name) ? [connectors.get(name)] : [])),
    ...joins.flatMap((name) => (isChosen(name) ? [sources.get(name) as PartConfig] : [])),
    ...archives.names().flatMap((name) => (isChosen(name) ? [archives.get(name)] : [])),
    ...indexes.names().flatMap((name) => (isChosen(name) ? [indexes.get(name)] : [])),
  ];
}

/** The tables that a source's records depend on. */
export function tablesOf(source: SourceConfig): AnyTable[] {
  if (source.kind === 'table' && source.join) return tablesOf(source.join);
  if (source.kind === 'join')
    return [source.input, ...source.lookups.map(({ table }) => table)].flatMap(tablesOf).concat(source.asTable ?? []);
  if (source.kind === 'changes') return [source.table];
  return source.kind === 'table' ? [source] : [];
}

/** The streams that a run creates: those that its parts read, or all of them when it runs everything. */
export function streamsOf({ sources }: Config, parts: readonly PartConfig[], isEverything: boolean): StreamConfig[] {
  const read = parts.flatMap((part) =>
    part.kind === 'join' ? [part.input] : part.kind === 'connector' ? [] : [part.from],
  );
  return [...new Set(isEverything ? sources.all() : read)].filter((source) => source.kind === 'stream');
}

/** The connector of this config that writes the source's topic. */
export function connectorFilling({ connectors }: Config, source: SourceConfig): string | undefined {
  if (source.kind === 'changes') return source.table.connector;
  if (source.kind !== 'stream') return source.kind === 'table' ? source.connector : undefined;
  return connectors
    .usable()
    .find(({ outboxes }) => outboxes.some(({ streams }) => [...streams.values()].includes(source)))?.name;
}

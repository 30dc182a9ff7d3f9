import { resolve } from 'node:path';
import { globSync } from 'tinyglobby';
import type { EvertError } from '../base/errors.ts';
import { suggest } from '../base/nearest.ts';
import type { KafkaOptions } from '../log/kafka/connection.ts';
import { Names } from '../log/names.ts';
import { timeReader } from '../schema/event-stamp.ts';
import { keyWriter } from '../schema/key-text.ts';
import { Schema } from '../schema/schema.ts';
import { type FieldPath, findField } from '../schema/types.ts';
import { Catalog, type Config, type SourceConfig, type TableConfig } from './config.ts';
import { includedFile, mainFile, type Parts, type Settings } from './file-format.ts';
import type { Place } from './place.ts';
import { displayPath, readConfigFile, readText, whyUnreadable } from './read-file.ts';

type Entry<Section extends keyof Parts> = Parts[Section][string];

export function loadConfig(path: string, env: NodeJS.ProcessEnv = process.env): Config {
  const main = readConfigFile(path, mainFile, env);
  const included = includedPaths(main.content, main.place).filter((other) => other !== resolve(path));
  const files = [main, ...included.map((other) => readConfigFile(other, includedFile, env))];
  const config = emptyConfig(main.content, main.place);
  const unset = files.flatMap((file) => file.unset);
  const catalogOf = (section: string) =>
    section === 'connectors' ? config.connectors : section === 'indexes' ? config.indexes : config.sources;
  for (const { section, name, error } of unset) catalogOf(section).withhold(name, error);

  const addAll = <Section extends keyof Parts>(
    section: Section,
    add: (config: Config, name: string, entry: Entry<Section>, place: Place) => void,
  ): void => {
    for (const { content, place } of files) {
      for (const [name, entry] of Object.entries(content[section])) {
        try {
          add(config, name, entry, place.at(section, name));
        } catch (error) {
          // Whatever reads from something that lacks a variable lacks it too.
          if (!unset.some((known) => known.error === error)) throw error;
          catalogOf(section).withhold(name, error as EvertError);
        }
      }
    }
  };
  addAll('connectors', addConnector);
  addAll('streams', addStream);
  addAll('joins', addJoin);
  addAll('indexes', addIndex);
  assertDistinctTopics(config.sources.usable());
  return config;
}

function includedPaths({ include }: Settings, place: Place): string[] {
  const paths = include.flatMap((pattern, index) => {
    const found = globSync(pattern, { cwd: place.file.directory, absolute: true }).sort();
    if (found.length > 0 || pattern.includes('*')) return found;
    throw place.at('include', index).error(`there is no file ${pattern}`, 'Paths are relative to this file.');
  });
  return [...new Set(paths)];
}

function emptyConfig({ namespace, data, log, registry, server }: Settings, place: Place): Config {
  const { kafka } = log;
  return {
    names: new Names(namespace),
    dataDirectory: resolve(place.file.directory, data),
    kafka: kafka && { brokers: kafka.brokers, ssl: kafka.tls, sasl: kafka.sasl as KafkaOptions['sasl'] },
    registry,
    listen: server.listen,
    connectors: new Catalog('connector'),
    sources: new Catalog('table, stream or join'),
    indexes: new Catalog('index'),
  };
}

function addConnector(config: Config, name: string, entry: Entry<'connectors'>, place: Place): void {
  const tables = Object.entries(entry.tables).map(
    ([tableName, { from, topic, partitions, history }]): TableConfig => ({
      kind: 'table',
      name: tableName,
      place: place.at('tables', tableName),
      connector: name,
      from: from ?? tableName,
      topic: topic ?? config.names.topic(tableName),
      partitions,
      historyMs: history,
    }),
  );
  for (const table of tables) config.sources.add(table);
  config.connectors.add({ kind: 'connector', name, place, url: entry.postgres, heartbeatMs: entry.heartbeat, tables });
}

function readSchema(file: string, place: Place): Schema {
  const path = resolve(place.file.directory, file);
  let text: string;
  try {
    text = readText(path);
  } catch (error) {
    throw place.error(`cannot read ${displayPath(path)}: ${whyUnreadable(error)}`, 'Paths are relative to this file.');
  }
  return place.check(() => new Schema(text));
}

function addStream(config: Config, name: string, entry: Entry<'streams'>, place: Place): void {
  const schema = readSchema(entry.schema, place.at('schema'));
  const field = (key: 'key' | 'time' | 'id', assertUsable: (found: FieldPath) => unknown): FieldPath | undefined => {
    const path = entry[key];
    if (path === undefined) return undefined;
    return place.at(key).check(() => {
      const found = findField(schema.type, path, name);
      assertUsable(found);
      return found;
    });
  };
  const asKey = ({ type, names }: FieldPath): unknown => keyWriter(type, names.join('.'));
  config.sources.add({
    kind: 'stream',
    name,
    place,
    topic: entry.topic ?? config.names.topic(name),
    external: entry.external,
    partitions: entry.partitions,
    retentionMs: entry.retention,
    maxSkewMs: entry.maxSkew,
    schema,
    key: field('key', asKey),
    id: field('id', asKey),
    time: field('time', timeReader),
  });
}

export function sourceOfKind<Kind extends SourceConfig['kind']>(
  { sources }: Config,
  kind: Kind,
  name: string,
  fail: (problem: string, fix: string) => Error,
): Extract<SourceConfig, { kind: Kind }> {
  const source = sources.has(name) ? sources.get(name) : undefined;
  if (source?.kind === kind) return source as Extract<SourceConfig, { kind: Kind }>;
  const valid = sources.usable().flatMap((other) => (other.kind === kind ? [other.name] : []));
  throw fail(
    source ? `"${name}" is a ${source.kind}, not a ${kind}` : `there is no ${kind} "${name}"`,
    suggest(name, valid),
  );
}

function addJoin(config: Config, name: string, entry: Entry<'joins'>, place: Place): void {
  const refer = <Kind extends SourceConfig['kind']>(kind: Kind, source: string, from: Place) =>
    sourceOfKind(config, kind, source, (problem, fix) => from.at(kind).error(problem, fix));
  const stream = refer('stream', entry.stream, place);
  const lookups = Object.entries(entry.lookup).map(([as, lookup]) => {
    const at = place.at('lookup', as);
    return { ...lookup, kind: 'lookup' as const, name: as, place: at, table: refer('table', lookup.table, at) };
  });
  config.sources.add({
    kind: 'join',
    name,
    place,
    stream,
    lookups,
    key: entry.key,
    topic: entry.topic ?? config.names.topic(name),
    partitions: entry.partitions ?? stream.partitions,
    retentionMs: entry.retention,
    cacheBytes: entry.cache,
  });
}

function addIndex(config: Config, name: string, entry: Entry<'indexes'>, place: Place): void {
  const fields = Object.entries(entry.fields).map(([path, { type }]) => ({ path, type }));
  config.indexes.add({ kind: 'index', name, place, from: config.sources.get(entry.from, place.at('from')), fields });
}

function assertDistinctTopics(sources: readonly SourceConfig[]): void {
  const owners = new Map<string, SourceConfig>();
  for (const source of sources) {
    const owner = owners.get(source.topic);
    if (owner)
      throw source.place.error(`topic ${source.topic} is also that of ${owner.name}`, 'Give each its own topic.');
    owners.set(source.topic, source);
  }
}

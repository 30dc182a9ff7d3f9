import { resolve } from 'node:path';
import { globSync } from 'tinyglobby';
import type { EvertError } from '../base/errors.ts';
import { matchName } from '../base/nearest.ts';
import { Names } from '../coordination/names.ts';
import type { KafkaOptions } from '../log/kafka/connection.ts';
import { timeReader } from '../schema/event-stamp.ts';
import { keySource } from '../schema/keys/key-text.ts';
import { type FieldPath, findField } from '../schema/types.ts';
import { addAggregate } from './aggregates.ts';
import { addArchive } from './archives.ts';
import { CatalogBuilder } from './catalog.ts';
import type { Config, ConfigDraft, SourceConfig } from './config.ts';
import { addCapturedTables, addConnector } from './connectors.ts';
import { includedFile, mainFile, type Parts, type Settings } from './file-format.ts';
import { addBackend, addIndex } from './indexes.ts';
import { addJoin, upstreamNames } from './joins.ts';
import { readPems, readSchema } from './named-files.ts';
import type { Place } from './place.ts';
import { readConfigFile } from './read-file.ts';
import { addSteps } from './steps.ts';
import { isLoopback } from './values.ts';

type Entry<Section extends keyof Parts> = Parts[Section][string];

interface Placed<Section extends keyof Parts> {
  readonly section: Section;
  readonly name: string;
  readonly entry: Entry<Section>;
  readonly place: Place;
}

type Stage = Placed<'joins'> | Placed<'aggregates'> | Placed<'steps'>;

export interface LoadOptions {
  /** Top-level keys to skip, so that the variables in them need not be set. */
  readonly ignored?: readonly string[];
  /** For each entry of a section, this gives the values that replace the entry's own, or null to leave the entry out. */
  readonly overrides?: {
    readonly [Section in keyof Parts]?: (entry: Entry<Section>) => Partial<Entry<Section>> | null;
  };
}

export function loadConfig(
  path: string,
  env: NodeJS.ProcessEnv = process.env,
  { ignored = [], overrides = {} }: LoadOptions = {},
): Config {
  const main = readConfigFile(path, mainFile, env, ignored);
  const included = includedPaths(main.content, main.place).filter((other) => other !== resolve(path));
  const files = [main, ...included.map((other) => readConfigFile(other, includedFile, env))];
  const config = emptyConfig(main.content, main.place, { path: resolve(path), env });
  const unset = files.flatMap((file) => file.unset);
  const { connectors, archives, backends, indexes, tokens } = config;
  const catalogOf = (section: string) =>
    ({ connectors, archives, backends, indexes, tokens })[section] ?? config.sources;
  for (const [name, entry] of Object.entries(main.content.server.tokens))
    tokens.add({ kind: 'token', name, place: main.place.at('server', 'tokens', name), ...entry });
  for (const { section, name, error } of unset) catalogOf(section).withhold(name, error);
  if (tokens.names().length === 0 && !isLoopback(config.listen.host))
    throw main.place
      .at('server', 'listen')
      .error('this is not a loopback address, and the server has no tokens', 'Set server.tokens.');

  const placed = <Section extends keyof Parts>(section: Section): Placed<Section>[] =>
    files.flatMap(({ content, place }) =>
      Object.entries(content[section]).flatMap(([name, entry]) => {
        const replaced = overrides[section]?.(entry);
        return replaced === null
          ? []
          : { section, name, entry: { ...entry, ...replaced }, place: place.at(section, name) };
      }),
    );
  const addAll = <Section extends keyof Parts>(
    entries: readonly Placed<Section>[],
    add: (config: ConfigDraft, name: string, entry: Entry<Section>, place: Place) => void,
  ): void => {
    for (const { section, name, entry, place } of entries) {
      try {
        add(config, name, entry, place);
      } catch (error) {
        // Whatever reads from something that lacks a variable lacks it too.
        if (!unset.some((known) => known.error === error)) throw error;
        catalogOf(section).withhold(name, error as EvertError);
      }
    }
  };
  addAll(placed('connectors'), addCapturedTables);
  addAll(placed('tables'), addSharedTable);
  addAll(placed('streams'), addStream);
  addAll(placed('connectors'), addConnector);
  const stages = [...placed('joins'), ...placed('aggregates'), ...placed('steps')];
  const taken = config.sources.usable().map(({ name }) => name);
  for (const stage of upstreamFirst(stages, taken)) {
    if (stage.section === 'joins') addAll([stage], addJoin);
    else if (stage.section === 'aggregates') addAll([stage], addAggregate);
    else addAll([stage], addSteps);
  }
  addAll(placed('archives'), addArchive);
  addAll(placed('backends'), addBackend);
  addAll(placed('indexes'), addIndex);
  assertDistinctTopics(config.sources.usable());
  return Object.freeze(config);
}

function includedPaths({ include }: Settings, place: Place): string[] {
  const paths = include.flatMap((pattern, index) => {
    const found = globSync(pattern, { cwd: place.file.directory, absolute: true }).sort();
    if (found.length > 0 || pattern.includes('*')) return found;
    throw place.at('include', index).error(`there is no file ${pattern}`, 'Paths are relative to this file.');
  });
  return [...new Set(paths)];
}

function emptyConfig(
  { namespace, data, log, registry, server, audit }: Settings,
  place: Place,
  origin: Config['origin'],
): ConfigDraft {
  const { kafka } = log;
  const { tls } = server;
  return {
    origin,
    names: new Names(namespace),
    dataDirectory: resolve(place.file.directory, data),
    kafka: kafka && {
      ...kafka,
      ssl: kafka.tls && readPems(kafka.tls, place.at('log', 'kafka', 'tls')),
      sasl: kafka.sasl as KafkaOptions['sasl'],
    },
    registry,
    listen: server.listen,
    serverPems: tls && (() => readPems(tls, place.at('server', 'tls'))),
    pagesDirectory: server.pages && resolve(place.file.directory, server.pages),
    tokens: new CatalogBuilder('token'),
    audit,
    connectors: new CatalogBuilder('connector'),
    sources: new CatalogBuilder('table, stream or join'),
    archives: new CatalogBuilder('archive'),
    backends: new CatalogBuilder('back end'),
    indexes: new CatalogBuilder('index'),
  };
}

function addStream(config: ConfigDraft, name: string, entry: Entry<'streams'>, place: Place): void {
  const schema = readSchema(entry.schema, place.at('schema'));
  const field = (key: string, path: string, assertUsable: (found: FieldPath) => unknown): FieldPath =>
    place.at(key).check(() => {
      const found = findField(schema.type, path, name);
      assertUsable(found);
      return found;
    });
  config.sources.add({
    kind: 'stream',
    name,
    place,
    topic: entry.topic ?? config.names.topic(name),
    external: entry.external,
    partitions: entry.partitions,
    retentionMs: entry.retention,
    maxSkewMs: entry.maxSkew,
    idleMs: entry.idle,
    schema,
    format: entry.format,
    topicSettings: entry.topicSettings,
    key: entry.key?.map((path) => field('key', path, keySource)),
    id: entry.id === undefined ? undefined : field('id', entry.id, keySource),
    time: entry.time === undefined ? undefined : field('time', entry.time, timeReader),
  });
}

function addSharedTable(config: ConfigDraft, name: string, entry: Entry<'tables'>, place: Place): void {
  const { topic = config.names.topic(name), external, format, envelope, key } = entry;
  const schema = entry.schema === undefined ? undefined : readSchema(entry.schema, place.at('schema'));
  if (!external && (schema || key || envelope || format !== 'avro')) {
    throw place.error(
      'the log describes a table that Evert captures',
      'For a topic that another program writes, add external: true.',
    );
  }
  config.sources.add({ kind: 'table', origin: 'shared', name, place, topic, external, format, envelope, schema, key });
}

/** The names of the sources that a stage reads, as its entry spells them. */
function namesRead(stage: Stage): string[] {
  if (stage.section === 'joins') return upstreamNames(stage.entry, stage.place);
  return [stage.entry.stream, ...((stage.section === 'steps' && stage.entry.tables) || [])];
}

/** Puts each stage after those that it reads. A name in `taken` means a table or a stream, even if a stage has it too. */
function upstreamFirst(stages: readonly Stage[], taken: readonly string[]): Stage[] {
  const ordered = new Set<Stage>();
  const names = stages.map(({ name }) => name);
  const visit = (stage: Stage, readers: readonly string[]): void => {
    if (readers.includes(stage.name))
      throw stage.place.error(`${stage.section} ${readers.join(', ')} read their own output`, 'Break the circle.');
    if (ordered.has(stage)) return;
    for (const name of namesRead(stage)) {
      const upstream = stages[names.indexOf(matchName(name, names) ?? '')];
      if (upstream && !matchName(name, taken)) visit(upstream, [...readers, stage.name]);
    }
    ordered.add(stage);
  };
  for (const stage of stages) visit(stage, []);
  return [...ordered];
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

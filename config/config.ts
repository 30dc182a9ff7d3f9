// The config as the rest of Evert sees it: checked, with defaults filled in and names resolved.
import { EvertError } from '../base/errors.ts';
import { suggest } from '../base/nearest.ts';
import type { Names } from '../coordination/names.ts';
import type { KafkaOptions } from '../log/kafka/connection.ts';
import type { BrokerSettings } from '../log/log.ts';
import type { StampRules } from '../schema/event-stamp.ts';
import type { RegistryOptions } from '../schema/outside-registry.ts';
import type { Schema } from '../schema/schema.ts';
import type { Json, JsonObject } from '../schema/to-json.ts';
import type { FieldPath } from '../schema/types.ts';
import type { Format } from '../schema/value-reader.ts';
import type { AggregateCall } from '../sql/aggregate-call.ts';
import type { Expression, SelectItem, SortItem } from '../sql/tree.ts';
import type { ArchiveConfig } from './archives.ts';
import type { Catalog } from './catalog.ts';
import type { FieldType, Right } from './file-format.ts';
import type { Place } from './place.ts';

export interface Declared<Kind extends string> {
  readonly kind: Kind;
  readonly name: string;
  readonly place: Place;
}

interface Written {
  readonly topicSettings?: BrokerSettings;
}

/** A table that one of this config's connectors captures. */
export interface TableConfig extends Declared<'table'>, Written {
  readonly connector: string;
  readonly join?: undefined;
  readonly from: string;
  readonly topic: string;
  readonly partitions: number;
  readonly historyMs: number;
  /** Undefined takes them all. */
  readonly columns?: readonly string[];
  readonly exclude: readonly string[];
  changes?: ChangesConfig;
}

/** A captured table's changes, as a stream of events. */
export interface ChangesConfig extends Declared<'changes'>, Written {
  readonly table: TableConfig;
  readonly topic: string;
  readonly partitions: number;
  readonly retentionMs: number;
}

/** A table whose inserted rows hold events for declared streams. */
export interface OutboxConfig extends Declared<'outbox'> {
  readonly from: string;
  readonly payload: string;
  /** The column whose value chooses the stream. Without it, the one stream lies under the empty text. */
  readonly route?: string;
  readonly streams: ReadonlyMap<string, StreamConfig>;
}

/** A table that another deployment captures, or whose topic another program or a join writes. */
export interface SharedTable extends Declared<'table'> {
  readonly connector?: undefined;
  readonly join?: JoinConfig;
  readonly topic: string;
  readonly external: boolean;
  readonly format: Format;
  readonly envelope?: 'debezium';
  readonly schema?: Schema;
  readonly key?: readonly string[];
}

export type AnyTable = TableConfig | SharedTable;

export interface ConnectorConfig extends Declared<'connector'> {
  readonly url: string;
  readonly heartbeatMs: number;
  readonly snapshotRate?: number;
  readonly slotWarningBytes: number;
  readonly tables: readonly TableConfig[];
  readonly outboxes: readonly OutboxConfig[];
}

export interface StreamConfig extends Declared<'stream'>, StampRules, Written {
  readonly format: Format;
  readonly topic: string;
  readonly external: boolean;
  readonly partitions: number;
  readonly retentionMs: number;
  readonly schema: Schema;
  readonly key?: readonly FieldPath[];
  /** A partition with no event for this long holds no window open. */
  readonly idleMs: number;
}

export interface LookupConfig {
  readonly name: string;
  readonly place: Place;
  readonly table: AnyTable;
  /** With no columns named, in the order of the table's key. */
  readonly on: readonly { readonly column?: string; readonly path: readonly string[] }[];
  /** `["*"]` is all of them. A statement has no list, and takes those that it uses. */
  readonly fields?: readonly string[];
  /** The columns that `on` is compared with, if not the table's key. */
  readonly by?: readonly string[];
  /** It gives an array of every row that matches. */
  readonly many?: { readonly orderBy: readonly SortItem[]; readonly limit: number };
  readonly required: boolean;
  readonly global: boolean;
  readonly lookaheadMs: number;
}

export interface AggregateConfig {
  readonly kind: 'aggregate';
  readonly by: readonly SelectItem[];
  /** All time, if there is none. */
  readonly window?: { readonly sizeMs: number; readonly everyMs: number } | { readonly gapMs: number };
  readonly graceMs: number;
  readonly measures: readonly { readonly name: string; readonly call: AggregateCall }[];
}

export interface StepsConfig {
  readonly kind: 'steps';
  readonly module?: string;
  readonly run: readonly { readonly name: string; readonly options?: Json }[];
  readonly fold?: string;
  /** The fields under whose values the state is kept. Without them there is none. */
  readonly by?: readonly string[];
  /** The input's, if there is none. */
  readonly schema?: Schema;
}

/** A stage that reads one topic and writes another: a join, an aggregate or steps. */
export interface JoinConfig extends Declared<'join'>, Written {
  readonly operator?: AggregateConfig | StepsConfig;
  readonly version: number;
  /** What it reads its events or rows from. */
  readonly input: SourceConfig;
  /** Its output, if that is a table. */
  asTable?: SharedTable;
  /** Whether events wait for its watermark. */
  isAwaited?: boolean;
  /** Whether its cuts say what event time it has reached. */
  isClocked?: boolean;
  /** What SQL calls the input. */
  readonly inputAlias: string;
  readonly isStatement: boolean;
  readonly lookups: readonly LookupConfig[];
  readonly where?: Expression;
  readonly select?: readonly SelectItem[];
  readonly key?: readonly string[];
  /** A number is an event time. */
  readonly start: 'earliest' | 'latest' | number;
  readonly beyondHistory: 'nearest' | 'null' | 'fail';
  readonly maxWaitMs: number;
  readonly standbys: number;
  readonly topic: string;
  readonly partitions: number;
  readonly retentionMs: number;
  readonly cacheBytes: number;
}

/** The word that users know a source or a part by. */
export function kindOf<Kind extends string>(item: {
  readonly kind: Kind;
  readonly operator?: JoinConfig['operator'];
}): Kind | 'aggregate' | 'steps' {
  return item.operator?.kind ?? item.kind;
}

/** What has a topic. These share one set of names. */
export type SourceConfig = AnyTable | StreamConfig | ChangesConfig | JoinConfig;

export interface FieldConfig {
  readonly path: string;
  readonly type: FieldType;
  // These are for text.
  readonly boost?: number;
  /** Whether the whole text can also be filtered, sorted and counted. */
  readonly facet?: boolean;
  readonly analyzer?: string;
}

export interface IndexConfig extends Declared<'index'> {
  readonly from: SourceConfig;
  readonly fields: readonly FieldConfig[];
  readonly where?: Expression;
  /** SQLite, if there is none. */
  readonly backend?: string;
  readonly settings?: JsonObject;
  /** Shards it by one of its time fields. */
  readonly timeSeries?: { readonly time: string; readonly shardMs: number; readonly retentionMs: number };
}

/** The contents of PEM files. */
export interface Pems {
  readonly ca?: string;
  readonly cert?: string;
  readonly key?: string;
}

export interface EngineConfig extends Declared<'backend'> {
  readonly url: string;
  readonly auth?: { readonly username: string; readonly password: string };
  readonly apiKey?: string;
  readonly tls?: Pems;
}

export interface ModuleConfig extends Declared<'backend'> {
  readonly module: string;
  readonly options: JsonObject;
}

export interface TokenConfig extends Declared<'token'> {
  readonly token: string;
  readonly rights: readonly Right[];
}

/** What `evert run` runs. */
export type PartConfig = ConnectorConfig | JoinConfig | ArchiveConfig | IndexConfig;

export interface Config {
  /** What it was loaded from, so that a thread can load it again. */
  readonly origin: { readonly path: string; readonly env: NodeJS.ProcessEnv };
  readonly names: Names;
  readonly dataDirectory: string;
  readonly kafka?: KafkaOptions;
  readonly registry?: RegistryOptions;
  readonly listen: { readonly host: string; readonly port: number };
  /** Reads the server's certificate and key, which only a process that serves needs to have. */
  readonly serverPems?: () => Pems;
  /** A folder of the user's files, which the server serves. */
  readonly pagesDirectory?: string;
  readonly tokens: Catalog<TokenConfig>;
  readonly audit?: { readonly every: number; readonly rate?: number; readonly repair: boolean };
  readonly connectors: Catalog<ConnectorConfig>;
  readonly sources: Catalog<SourceConfig>;
  readonly archives: Catalog<ArchiveConfig>;
  readonly backends: Catalog<EngineConfig | ModuleConfig>;
  readonly indexes: Catalog<IndexConfig>;
}

export function sourceOfKind<Kind extends SourceConfig['kind']>(
  { sources }: Config,
  kinds: readonly Kind[],
  name: string,
  fail = (problem: string, fix: string): Error => new EvertError('BAD_USAGE', problem, fix),
): Extract<SourceConfig, { kind: Kind }> {
  const fits = (source?: SourceConfig): source is Extract<SourceConfig, { kind: Kind }> =>
    kinds.some((kind) => kind === source?.kind);
  const source = sources.has(name) ? sources.get(name) : undefined;
  if (fits(source)) return source;
  const valid = sources.usable().flatMap((other) => (fits(other) ? [other.name] : []));
  const problem = source ? `"${name}" is a ${source.kind}, not a ${kinds[0]}` : `there is no ${kinds[0]} "${name}"`;
  throw fail(problem, suggest(name, valid));
}

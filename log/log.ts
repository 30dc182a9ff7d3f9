import { FOREVER_MS } from '../base/time.ts';
import type { Group } from './group.ts';

/** A topic's settings, by the names that Kafka gives them. */
export type BrokerSettings = Readonly<Record<string, string | number>>;

export interface TopicSettings {
  /** What the user asks of a broker besides. */
  readonly extra?: BrokerSettings;
  readonly partitions: number;
  /** Whose clock stamps a record: its writer's, or the log's at arrival. */
  readonly stamp: 'writer' | 'arrival';
  readonly cleanup:
    | { readonly kind: 'delete'; readonly retentionMs: number }
    /** A record goes only once a newer one of its key is `lagMs` old; a tombstone stays `tombstoneMs` beyond that. */
    | { readonly kind: 'compact'; readonly lagMs: number; readonly tombstoneMs: number };
}

export interface TopicFacts {
  /** The settings that `ensureTopic` would change. */
  readonly wrongSettings: BrokerSettings;
  readonly batchBytesMax: number;
}

export interface Partition {
  readonly topic: string;
  readonly partition: number;
}

export interface Position extends Partition {
  readonly offset: number;
}

/** Offsets by topic, then by partition. Each is the offset of the next record. */
export type Offsets = Record<string, number[]>;

export interface PartitionRange {
  readonly start: number;
  /** Includes open transactions, so a reader that reaches it has seen all that was committed when it was taken. */
  readonly end: number;
}

/** One record batch in Kafka's format, which both logs store. */
export interface Batch extends Partition {
  readonly bytes: Buffer;
  /** May be called once the bytes are no longer needed. */
  recycle?(): void;
}

export interface Fetched extends Position {
  /** Committed batches only. The first may hold records below `offset`. */
  readonly batches: readonly Buffer[];
  /** Where to fetch from next. Offsets have gaps, so it can move on though no batch came. */
  readonly next: number;
  /** How far a reader can get at present: the end, or the start of an open transaction. */
  readonly readableEnd: number;
  /** Whether retention has removed records from `offset` on. */
  readonly expired: boolean;
}

export interface Reader {
  /** Returns what is there, or waits up to `waitMs` for something. Partitions may be left out. One call at a time. */
  fetch(positions: readonly Position[], waitMs: number, partitionBytesMax?: number): Promise<Fetched[]>;
  close(): void;
}

/** The last batch of a transaction, which can name the offsets that the others were given. */
export interface Closing extends Partition {
  build(ends: readonly Position[]): Buffer;
  /** How far a group's member has read, asked after `build`. It must name at least one partition. */
  consumed?(): readonly Position[];
}

export interface Writer {
  /**
   * Stores all of the batches or none, in order. One call at a time.
   * After a failure the outcome is unknown: open a new writer, and read what was stored.
   */
  commit(batches: readonly Batch[], closing?: Closing): Promise<void>;
  close(): void;
}

export interface Log {
  /** Creates the topic, or brings its cleanup settings up to date. Its partition count never changes. */
  ensureTopic(topic: string, settings: TopicSettings): Promise<void>;
  /** The topic must exist. */
  inspectTopic(topic: string, settings: TopicSettings): Promise<TopicFacts>;
  /** The range of each partition, or undefined when there is no such topic. */
  ranges(topic: string): Promise<PartitionRange[] | undefined>;
  /** Changes when the topic is re-created or gains partitions. Offsets mean something only within one identity. */
  identity(topic: string): Promise<string | undefined>;
  reader(): Reader;
  /** Settles the open transaction of an earlier writer with this id, whose later commits fail with FENCED. */
  writer(id: string): Promise<Writer>;
  /** `member` is also its writer's id. It stays the same across a restart, which then moves no task. */
  group(name: string, member: string): Group;
  /** Does nothing when there is no such topic. */
  deleteTopic(topic: string): Promise<void>;
  /** Stores a batch outside any transaction. A retry may store it twice. */
  append(batch: Batch): Promise<void>;
  /** Lets the log discard the records below these offsets. */
  trim(topic: string, offsets: readonly number[]): Promise<void>;
  /** Compacts and expires what is due, where the log has no server that does so. */
  maintain(signal: AbortSignal): Promise<void>;
  /** A fault that the server's release is known to have, and what to do about it. */
  knownFault?(): Promise<string | undefined>;
  /** Also ends its readers and writers, and their retries. */
  close(): void;
}

export const PARTITION_FETCH_BYTES = 2 ** 20;
/** One fetch stops adding partitions at this size, so that memory does not grow with their number. */
export const FETCH_BYTES_MAX = 16 * 2 ** 20;
/** How long loops wait in one fetch, and so how soon they notice a request to stop. */
export const FETCH_WAIT_MS = 500;

/** For a topic of Evert's own whose records stay until Evert itself lets them go. */
export function keptTopic(partitions = 1): TopicSettings {
  return { partitions, stamp: 'writer', cleanup: { kind: 'delete', retentionMs: FOREVER_MS } };
}

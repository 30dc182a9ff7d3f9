// What a store must do to hold generations. Users implement it too, so it only ever gains optional members.
import type { FieldConfig } from '../../config/config.ts';
import type { JsonObject } from '../../schema/to-json.ts';

export type Scalar = string | number | boolean;
/** As in a record's JSON, so a long or a time is a string. */
export type FieldValue = Scalar | readonly Scalar[] | null;

export interface IndexField extends FieldConfig {
  /** Its values are arrays. */
  readonly isMany?: boolean;
  /** A number that is always whole, and may need all of 64 bits. */
  readonly isWhole?: boolean;
}

export interface GenerationSpec {
  readonly namespace: string | undefined;
  readonly index: string;
  readonly number: number;
  /** Unique for ever. */
  readonly id: string;
  readonly fields: readonly IndexField[];
  readonly settings?: JsonObject;
  /** Only the built-in back ends are given one. */
  readonly timeSeries?: TimeSeries;
}

export interface TimeSeries {
  /** The number of the field that it is sharded by. */
  readonly field: number;
  readonly shardMs: number;
  readonly retentionMs: number;
}

export interface StoredDocument {
  readonly id: string;
  /** In the order of the fields. */
  readonly values: readonly FieldValue[];
}

export interface DocumentChange {
  readonly id: string;
  /** Null removes the document. */
  readonly values: StoredDocument['values'] | null;
  /** The record's place in the log. A row's later changes have greater offsets. */
  readonly partition: number;
  readonly offset: number;
}

/** A record that was set aside. */
export interface Reject {
  readonly id?: string;
  readonly partition: number;
  readonly offset: number;
  /** It goes into logs, so it must hold no value of the row. */
  readonly reason: string;
}

/** Plain JSON, which a back end stores as it is. */
export interface Checkpoint {
  readonly offsets: readonly number[];
  /** Whether the generation has caught up once, and so may answer queries. */
  readonly ready: boolean;
  /** No tombstone that it still needs is older than this. */
  readonly syncedAtMs: number;
  readonly rejected: number;
  /** The newest of them. */
  readonly rejects: readonly Reject[];
}

/** One call at a time. After a failure the writer is closed, and all since the last commit is written again. */
export interface GenerationWriter {
  /** The last that was committed, when the writer was opened. */
  readonly checkpoint: Checkpoint | undefined;
  /** Applies the documents in order. One that the store will never take is removed from it, and returned. */
  write(documents: readonly DocumentChange[]): Promise<readonly Reject[]>;
  /** Stores the checkpoint, with or after all that has been written. */
  commit(checkpoint: Checkpoint): Promise<void>;
  count(): Promise<number>;
  close(): Promise<void>;
}

/** A whole number, and a time in microseconds since 1970, is a bigint. */
export type FilterValue = Scalar | bigint;

/** One value of the field must meet all that is given. */
export interface Filter extends Partial<Readonly<Record<'gt' | 'gte' | 'lt' | 'lte', FilterValue>>> {
  readonly field: number;
  /** Null stands for a field with no value. */
  readonly anyOf?: readonly (FilterValue | null)[];
}

export const INTERVALS = ['minute', 'hour', 'day', 'week', 'month', 'quarter', 'year'] as const;
export type Interval = (typeof INTERVALS)[number];

/** A search that has been checked against one generation. Fields go by their numbers. */
export interface BackendSearch {
  readonly text: string;
  /** The text's tokens, which must all be in a hit. None matches everything. */
  readonly words: readonly string[];
  /** Whether the last word need only begin a token. */
  readonly isPrefix: boolean;
  readonly filters: readonly Filter[];
  /** Nulls come last. Ties go by rank, and then by id. */
  readonly sort: readonly { readonly field: number; readonly isDescending: boolean }[];
  readonly facets: readonly number[];
  readonly facetLimit: number;
  readonly histogram?: { readonly field: number; readonly interval: Interval; readonly timeZone: string };
  readonly limit: number;
  readonly offset: number;
  /** Stands for the caller, whom a store with replicas should keep to one of them. */
  readonly session: string;
}

export interface BackendAnswer {
  readonly total: number;
  readonly hits: readonly StoredDocument[];
  /** For each facet, its commonest values, and among equals the least first. */
  readonly facets?: readonly (readonly { readonly value: FilterValue; readonly count: number }[])[];
  /** The buckets that are not empty, in order. */
  readonly histogram?: readonly { readonly startMs: number; readonly count: number }[];
}

/** To have a call tried again, throw an EvertError with the code BACKEND_UNREACHABLE. */
export interface Backend {
  /** Whether the data lies on the machine of the index's owner, and can be read only there. */
  readonly isLocal: boolean;
  /** Creates the generation if it is not there. The signal aborts when the writer should give up. */
  open(generation: GenerationSpec, signal: AbortSignal): Promise<GenerationWriter>;
  /** The last that was committed, at least once it is ready. Every read that starts afterwards must see its documents. */
  checkpoint(generation: GenerationSpec): Promise<Checkpoint | undefined>;
  /** Some of the documents that follow this id, in an order of ids that never changes. None means the end. */
  page(generation: GenerationSpec, afterId: string | undefined): Promise<readonly StoredDocument[]>;
  /** Undefined until a checkpoint that is ready has been committed. The signal aborts when time is up, or the caller has gone. */
  search?(generation: GenerationSpec, query: BackendSearch, signal: AbortSignal): Promise<BackendAnswer | undefined>;
  /**
   * Points the store's own name for the index at the generation, in one step. It is repeated every few seconds.
   * Between reading the name and changing it, call `confirm`, which throws if we no longer own the index.
   */
  point?(generation: GenerationSpec, options: { confirm(): Promise<void>; readonly force: boolean }): Promise<void>;
  /** Safe to repeat. */
  drop(generation: GenerationSpec): Promise<void>;
  /** Throws what is wrong with the store. It changes nothing. */
  check?(generation: Omit<GenerationSpec, 'number' | 'id'>): Promise<void>;
  close?(): void;
}

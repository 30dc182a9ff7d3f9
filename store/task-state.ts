// A task's state store. Its changes go into a compacted changelog in the task's transaction, and onto the disk only
// after that has been committed. So the disk is never ahead, and the changelog's tail completes it.

import assert from 'node:assert/strict';
import { ByteWriter } from '../base/bytes.ts';
import type { Fetched } from '../log/log.ts';
import type { RecordBatchBuilder } from '../log/record-batch-builder.ts';
import type { Bytes } from '../schema/keys/byte-string.ts';
import { type Page, PartitionStore } from './partition-store.ts';
import type { TopicStoreOptions } from './topic-store.ts';

export interface StateOptions extends TopicStoreOptions {
  readonly cacheBytes: number;
}

/** About what the heap needs for an entry of the cache, besides its key and its value. */
const ENTRY_BYTES = 150;
const CACHE_BYTES_MAX = 2 ** 26;
const keyBytes = new ByteWriter();
const valueBytes = new ByteWriter();

/** No key may start with "c", because the checkpoint lies there. */
export class TaskState {
  readonly reads = { cached: 0, fromDisk: 0 };
  /** The size of the changes that have not been saved. */
  changedBytes = 0;
  /** In both maps, a null says that the key has no value. */
  private readonly changes = new Map<Bytes, Bytes | null>();
  private readonly cache = new Map<Bytes, Bytes | null>();
  private cachedBytes = 0;

  private constructor(
    private readonly saved: PartitionStore,
    private readonly cacheBytesMax: number,
  ) {}

  /** `options.ends` has one offset, which is the end of the task's partition of the changelog. */
  static async open(options: StateOptions): Promise<TaskState> {
    return new TaskState(await PartitionStore.open(options), Math.min(options.cacheBytes, CACHE_BYTES_MAX));
  }

  /** The disk has the changelog up to this offset. */
  get offset(): number {
    return this.saved.offset;
  }

  get(key: Bytes): Bytes | undefined {
    const changed = this.changes.get(key);
    this.reads[changed === undefined ? 'fromDisk' : 'cached']++;
    return changed === undefined ? this.saved.get(key) : (changed ?? undefined);
  }

  /** Like `get`, for a key that is read again and again. The value stays in a cache, which is emptied when full. */
  getCached(key: Bytes): Bytes | undefined {
    const cached = this.cache.get(key);
    if (cached !== undefined) {
      this.reads.cached++;
      return cached ?? undefined;
    }
    const value = this.get(key);
    this.addToCache(key, value);
    return value;
  }

  /** An undefined value deletes the key. */
  set(key: Bytes, value: Bytes | undefined): void {
    this.changes.set(key, value ?? null);
    this.changedBytes += key.length + (value?.length ?? 0);
    const cached = this.cache.get(key);
    if (cached === undefined) return;
    this.cachedBytes -= ENTRY_BYTES + key.length + (cached?.length ?? 0);
    this.addToCache(key, value);
  }

  /** Reads as `PartitionStore.range` does, and so does not see the changes since the last save. */
  range(prefix: Bytes, after: Bytes | undefined, limit: number): Promise<Page> {
    return this.saved.range(prefix, after, limit);
  }

  addChangesTo(changelog: RecordBatchBuilder, partition: number, nowMs: number): void {
    for (const [key, value] of this.changes) {
      const content = value === null ? null : valueBytes.clear().latin1(value);
      changelog.add(partition, nowMs, keyBytes.clear().latin1(key), content);
    }
  }

  /** Writes the changes to the disk. They must have been committed to the changelog, below this offset. */
  async save(offset: number): Promise<void> {
    await this.saved.applyCommitted(this.changes, offset);
    this.changes.clear();
    this.changedBytes = 0;
  }

  /** Drops the changes that have not been saved, and the cache, which may hold some of them. */
  discardChanges(): void {
    this.changes.clear();
    this.changedBytes = 0;
    this.clearCache();
  }

  /** Stores records of the changelog, for a standby task or for one that is about to become active. */
  restore(fetched: Fetched): Promise<void> {
    assert(this.changes.size === 0, 'a task that is being restored has changes that were never committed');
    this.clearCache();
    return this.saved.applyFetched(fetched);
  }

  close(): Promise<void> {
    return this.saved.close();
  }

  private addToCache(key: Bytes, value: Bytes | undefined): void {
    this.cachedBytes += ENTRY_BYTES + key.length + (value?.length ?? 0);
    this.cache.set(key, value ?? null);
    if (this.cachedBytes >= this.cacheBytesMax) this.clearCache();
  }

  private clearCache(): void {
    this.cache.clear();
    this.cachedBytes = 0;
  }
}

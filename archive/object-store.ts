import type { ArchiveConfig } from '../config/archives.ts';
import { FolderStore } from './folder-store.ts';

/** Where an archive's files lie. A key is a path below the archive's place, with `/` between its steps. */
export interface ObjectStore {
  /** Durable once it returns. A failure may leave a part of the file. */
  put(key: string, bytes: Buffer): Promise<void>;
  /** Undefined when there is no such file. */
  get(key: string): Promise<Buffer | undefined>;
  has(key: string): Promise<boolean>;
  /** The names of the files in a folder, in order. */
  list(folder: string): Promise<string[]>;
  /** Makes `to` appear, whole and durably, and may leave `from`. Returns false when there is no `from`. */
  move(from: string, to: string): Promise<boolean>;
  /** Does nothing when there is no such file. */
  delete(key: string): Promise<void>;
  /** Throws what would stop a `put`, as far as that can be known without one. */
  assertWritable(): Promise<void>;
  close(): void;
}

const CALLS_AT_ONCE = 8;

/** The S3 client is loaded only when it is used, because that takes a while. */
export async function openShelf(archive: ArchiveConfig, signal?: AbortSignal): Promise<ObjectStore> {
  const { bucket, to } = archive;
  return bucket ? new (await import('./bucket-store.ts')).BucketStore(bucket, to, signal) : new FolderStore(to);
}

export async function withObjectStore<T>(
  archive: ArchiveConfig,
  signal: AbortSignal | undefined,
  work: (store: ObjectStore) => Promise<T>,
): Promise<T> {
  const store = await openShelf(archive, signal);
  return work(store).finally(() => store.close());
}

/** Maps a few items at a time, since each call to a bucket is mostly a wait. */
export async function fewAtOnce<Item, Result>(
  items: readonly Item[],
  work: (item: Item, index: number) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  for (let at = 0; at < items.length; at += CALLS_AT_ONCE) {
    const calls = items.slice(at, at + CALLS_AT_ONCE).map((item, index) => work(item, at + index));
    // So that none is still under way when a failure is thrown.
    await Promise.allSettled(calls);
    results.push(...(await Promise.all(calls)));
  }
  return results;
}

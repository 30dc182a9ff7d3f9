import pLimit from 'p-limit';

/** Holds an archive's files, in a folder or a bucket. A key is a path below the archive's root, separated by `/`. */
export interface ObjectStore {
  /** The file is durable once this returns. A failure may leave it half written. */
  put(key: string, bytes: Buffer): Promise<void>;
  /** Returns undefined when there is no such file. */
  get(key: string): Promise<Buffer | undefined>;
  has(key: string): Promise<boolean>;
  /** Returns the names of the files in a folder, sorted. */
  list(folder: string): Promise<string[]>;
  /** Makes `to` appear, whole and durably, and may leave `from`. Returns false when there is no `from`. */
  move(from: string, to: string): Promise<boolean>;
  /** Does nothing when there is no such file. */
  delete(key: string): Promise<void>;
  /** Throws what would stop a `put`, as far as that can be known without one. */
  assertWritable(): Promise<void>;
  close(): void;
}

const CONCURRENT_CALLS_MAX = 8;

/** Maps a few items at a time, since each call to a bucket is mostly a wait. */
export async function mapConcurrently<Item, Result>(
  items: readonly Item[],
  work: (item: Item, index: number) => Promise<Result>,
): Promise<Result[]> {
  const limit = pLimit({ concurrency: CONCURRENT_CALLS_MAX, rejectOnClear: true });
  const calls = items.map((item, index) => limit(work, item, index));
  try {
    return await Promise.all(calls);
  } finally {
    // A failure starts no more calls, and is thrown only once those under way have ended.
    limit.clearQueue();
    await Promise.allSettled(calls);
  }
}

import { ByteWriter, Span } from '../base/bytes.ts';
import { HOUR_MS, SECOND_MS } from '../base/time.ts';
import { tuning } from '../base/tuning.ts';
import { murmur2 } from '../log/partitioner.ts';
import { recordChecksums } from './file-checksums.ts';
import { type Checkpoint, checkpointKey, type FileOptions, type Level, openTableFiles } from './table-files.ts';
import { Version } from './version.ts';
import { VersionCache } from './version-cache.ts';
import { reusedViews } from './buffer-views.ts';

export interface StoreOptions extends FileOptions {
  readonly cacheBytes: number;
  /** Without it, a row has one version, which answers for every time. */
  readonly keepsHistory: boolean;
}

// The newest version lies under the row's key, so it is one point read. Older ones lie under key and sequence.
const NEWEST_PREFIX = 0x6e;
const OLDER_PREFIX = 0x6f;
const SEQUENCE_BYTES = 4;
const VERSIONS_A_PRUNING = 2000;
/** The events that have waited for a restore go first. */
const HEAD_START_MS = SECOND_MS;

type Batch = ReturnType<Level['batch']>;

/** Rows of a table in LevelDB, with their versions. */
export class TableStore {
  readonly reads = { cached: 0, fromDisk: 0 };
  private readonly cache: VersionCache;
  private readonly version = new Version();
  private readonly keyBytes = new ByteWriter();
  private readonly valueBytes = new ByteWriter();
  private readonly keyView = reusedViews(this.keyBytes);
  private readonly valueView = reusedViews(this.valueBytes);
  private batch: Batch | undefined;
  /** Where the cache's entries begin that are not on the disk. */
  private unsaved: number | undefined;
  /** An empty store fills its cache first and its disk afterwards, so that it can answer sooner. */
  private isWritingBehind: boolean;
  private writesFromMs = Infinity;
  private prunedUpTo: Buffer | undefined;

  private constructor(
    private readonly level: Level,
    private checkpoint: Checkpoint,
    private readonly options: StoreOptions,
  ) {
    this.isWritingBehind = checkpoint.number === 0;
    this.cache = new VersionCache(options.cacheBytes, this.isWritingBehind);
  }

  static async open(options: StoreOptions): Promise<TableStore> {
    const { level, checkpoint } = await openTableFiles(options);
    return new TableStore(level, checkpoint, options);
  }

  /** The offset of the partition's next change. */
  offsetOf(partition: number): number {
    return this.checkpoint.offsets[partition] ?? 0;
  }

  /** Takes in the changes that have not been saved. The result is good until the next call. */
  newest(key: Span, hash = murmur2(key)): Version {
    if (!(this.cache.get(key, hash, this.version) && this.version.isNewest)) this.readNewest(key);
    return this.version;
  }

  /** Adds a version; an empty row is a delete. Call `save` before the next `find`. */
  change(key: Span, timeMs: number, row: Span): void {
    const { cache } = this;
    this.batch ??= this.level.batch();
    this.unsaved ??= cache.end;
    const hash = murmur2(key);
    const version = this.newest(key, hash);
    // Most changes are to columns that the join does not use.
    if (row.equals(version.row)) return;
    if (!this.options.keepsHistory) version.fromMs = 0;
    else if (!version.exists) version.fromMs = timeMs;
    else if (timeMs > version.fromMs) {
      // A version that lasted less than a millisecond can never be asked for, and is just replaced.
      version.untilMs = timeMs;
      this.batch.put(this.olderKey(key, version.sequence), this.encoded());
      version.sequence++;
      version.fromMs = timeMs;
    }
    version.untilMs = Infinity;
    version.row.point(row.buffer, row.start, row.end);
    cache.put(key, hash, version);
  }

  /** Stores the changes together with the offsets that they reach. */
  async save(reached: Checkpoint['offsets'], isAtEnd: boolean): Promise<void> {
    const { checkpoint } = this;
    const syncedAtMs = isAtEnd ? Date.now() : checkpoint.syncedAtMs;
    const hasMoved = Object.entries(reached).some(([partition, offset]) => offset !== this.offsetOf(Number(partition)));
    if (!hasMoved && !checkpoint.isPartial && syncedAtMs - checkpoint.syncedAtMs < HOUR_MS) return;
    if (isAtEnd) this.writesFromMs = Math.min(this.writesFromMs, Date.now() + HEAD_START_MS);
    const slice = Date.now() < this.writesFromMs ? 0 : tuning.storeRowsPerSlice;
    const rowsMax = this.isWritingBehind && !this.cache.isFull ? slice : Infinity;
    if (!hasMoved && rowsMax === 0) return;
    await this.saveRows(rowsMax, { offsets: { ...checkpoint.offsets, ...reached }, syncedAtMs });
  }

  /**
   * The version that held at the time, or the key's first that is kept if that came later. `hash` is the key's murmur2.
   * The result is good until the next call.
   */
  find(key: Span, hash: number, timeMs: number): Version {
    const { cache, version } = this;
    const isCached = cache.get(key, hash, version);
    if (isCached && version.answers(timeMs)) {
      this.reads.cached++;
      return version;
    }
    this.reads.fromDisk++;
    if (!(isCached && version.isNewest)) this.readNewest(key);
    if (!version.answers(timeMs)) this.searchOlder(key, timeMs);
    // An older version would take the place of a newest one that the disk does not have yet.
    if (this.unsaved !== undefined) return version;
    cache.put(key, hash, version);
    cache.trim();
    return version;
  }

  /** Says that the keys with these hashes come next. It overwrites them, and returns their number. */
  expect(hashes: Int32Array): number {
    this.cache.touch(hashes);
    return hashes.length;
  }

  /** Removes some of the versions that ended before the horizon, in a pass that begins once in each period. */
  async prune(horizonMs: number, periodMs: number): Promise<void> {
    if (this.unsaved !== undefined) return;
    if (!this.prunedUpTo && Date.now() - this.checkpoint.prunedAtMs < periodMs) return;
    const range = { gt: this.prunedUpTo ?? Buffer.of(OLDER_PREFIX), lt: Buffer.of(OLDER_PREFIX + 1) };
    const entries = await this.level.iterator({ ...range, limit: VERSIONS_A_PRUNING }).all();
    const { version } = this;
    const batch = this.level.batch();
    for (const [olderKey, stored] of entries) {
      version.decode(stored);
      if (version.untilMs >= horizonMs) continue;
      batch.del(olderKey);
      const [key, next] = [Span.of(olderKey.subarray(1, -SEQUENCE_BYTES)), version.sequence + 1];
      this.readNewest(key);
      if (version.sequence === next && version.row.length === 0) batch.del(this.newestKey(key));
    }
    const [lastKey, last] = entries[VERSIONS_A_PRUNING - 1] ?? [];
    // A key's versions lie in the order of their times, so those that follow one that stays need no look.
    const isKept = last && Version.untilMsOf(last) >= horizonMs;
    this.prunedUpTo = isKept ? lastKey!.fill(0xff, lastKey!.length - SEQUENCE_BYTES) : lastKey;
    await this.write(batch, this.prunedUpTo ? {} : { prunedAtMs: Date.now() });
  }

  /** Visits the rows that are on the disk and not deleted. */
  async visitRows(onRow: (key: Span, row: Span) => void): Promise<void> {
    const entries = this.level.iterator({ gte: Buffer.of(NEWEST_PREFIX), lt: Buffer.of(NEWEST_PREFIX + 1) });
    for await (const [key, stored] of entries) {
      this.version.decode(stored);
      if (this.version.row.length > 0) onRow(Span.of(key.subarray(1)), this.version.row);
    }
  }

  async close(): Promise<void> {
    if (this.checkpoint.isPartial && !this.batch) await this.saveRows(Infinity, {});
    await this.level.close();
    await recordChecksums(this.options.directory);
  }

  private async saveRows(rowsMax: number, change: Partial<Checkpoint>): Promise<void> {
    const { cache, version, batch = this.level.batch(), unsaved = cache.end } = this;
    const reached = cache.visit(unsaved, rowsMax, version, (key) => {
      if (version.row.length === 0 && !this.options.keepsHistory) batch.del(this.newestKey(key));
      else batch.put(this.newestKey(key), this.encoded());
    });
    const isPartial = reached < cache.end;
    this.batch = undefined;
    this.unsaved = isPartial ? reached : undefined;
    if (!isPartial && rowsMax > 0) this.isWritingBehind = false;
    await this.write(batch, { ...change, isPartial });
    if (!isPartial) cache.trim();
  }

  private write(batch: Batch, change: Partial<Checkpoint>): Promise<void> {
    batch.del(checkpointKey(this.checkpoint));
    this.checkpoint = { ...this.checkpoint, ...change, number: this.checkpoint.number + 1 };
    return batch.put(checkpointKey(this.checkpoint), Buffer.from(JSON.stringify(this.checkpoint))).write();
  }

  /** Leaves the answer in `version`, which holds the newest at the start. */
  private searchOlder(key: Span, timeMs: number): void {
    const { version } = this;
    // A late event most often wants the version just before the newest.
    for (let low = 0, high = version.sequence - 1, probe = high; low <= high; probe = (low + high) >>> 1) {
      const stored = this.level.getSync(this.olderKey(key, probe));
      if (stored && timeMs < Version.untilMsOf(stored)) {
        version.decode(stored);
        if (version.answers(timeMs)) return;
        high = probe - 1;
      } else low = probe + 1; // It is too early, or has been pruned.
    }
  }

  private readNewest(key: Span): void {
    const stored = this.level.getSync(this.newestKey(key));
    if (stored) this.version.decode(stored);
    else this.version.becomeAbsent();
  }

  private newestKey(key: Span): Buffer {
    this.keyBytes.clear().byte(NEWEST_PREFIX).span(key);
    return this.keyView();
  }

  private olderKey(key: Span, sequence: number): Buffer {
    this.keyBytes.clear().byte(OLDER_PREFIX).span(key).int32(sequence);
    return this.keyView();
  }

  private encoded(): Buffer {
    this.version.encode(this.valueBytes);
    return this.valueView();
  }
}

import { ByteWriter, type Span } from '../base/bytes.ts';
import { HOUR_MS } from '../base/time.ts';
import { murmur2 } from '../log/partitioner.ts';
import { CHECKPOINT_KEY, type Checkpoint, type Level, openTableFiles } from './table-files.ts';
import { Version } from './version.ts';
import { VersionCache } from './version-cache.ts';

export interface StoreOptions {
  readonly directory: string;
  /** A store that was filled from another source is emptied. */
  readonly source: string;
  readonly cacheBytes: number;
  onDiscard(reason: string): void;
}

// The newest version lies under the row's key, so it is one point read. Older ones lie under key and sequence.
const NEWEST_PREFIX = 0x6e;
const OLDER_PREFIX = 0x6f;

/** One partition of a table in LevelDB, with every version of each row. */
export class TableStore {
  private readonly cache: VersionCache;
  private readonly version = new Version();
  private readonly keyBytes = new ByteWriter();
  private readonly valueBytes = new ByteWriter();
  private pending: { readonly batch: ReturnType<Level['batch']>; readonly cacheEnd: number } | undefined;

  private constructor(
    private readonly level: Level,
    private checkpoint: Checkpoint,
    cacheBytes: number,
  ) {
    this.cache = new VersionCache(cacheBytes, checkpoint.offset === 0);
  }

  static async open({ directory, source, cacheBytes, onDiscard }: StoreOptions): Promise<TableStore> {
    const { level, checkpoint } = await openTableFiles(directory, source, onDiscard);
    return new TableStore(level, checkpoint, cacheBytes);
  }

  /** The offset of the next change. */
  get offset(): number {
    return this.checkpoint.offset;
  }

  /** Adds a version; an empty row is a delete. Call `save` before the next `find`. */
  change(key: Span, timeMs: number, row: Span): void {
    const { cache, version } = this;
    this.pending ??= { batch: this.level.batch(), cacheEnd: cache.end };
    const hash = murmur2(key);
    if (!(cache.get(key, hash, version) && version.isNewest)) this.readNewest(key);
    if (version.exists) {
      // Most changes are to columns that the join does not use.
      if (row.length === version.row.length && row.equalsAt(version.row.buffer, version.row.start)) return;
      version.untilMs = Math.max(timeMs, version.fromMs);
      this.pending.batch.put(this.olderKey(key, version.sequence), version.encode(this.valueBytes));
      version.sequence++;
      version.fromMs = version.untilMs;
    } else version.fromMs = timeMs;
    version.untilMs = Infinity;
    version.row.point(row.buffer, row.start, row.end);
    cache.put(key, hash, version);
  }

  /** Stores the changes together with the offset that they reach. */
  async save(offset: number, isAtEnd: boolean): Promise<void> {
    const { cache, version, checkpoint } = this;
    const syncedAtMs = isAtEnd ? Date.now() : checkpoint.syncedAtMs;
    if (offset === checkpoint.offset && syncedAtMs - checkpoint.syncedAtMs < HOUR_MS) return;
    const { batch = this.level.batch(), cacheEnd = cache.end } = this.pending ?? {};
    this.pending = undefined;
    cache.visitSince(cacheEnd, version, (key) => batch.put(this.newestKey(key), version.encode(this.valueBytes)));
    this.checkpoint = { ...checkpoint, offset, syncedAtMs };
    await batch.put(CHECKPOINT_KEY, Buffer.from(JSON.stringify(this.checkpoint))).write();
    cache.trim();
  }

  /**
   * The version that held at the time, or the key's first if that came later. `hash` is the key's murmur2.
   * The result is good until the next call.
   */
  find(key: Span, hash: number, timeMs: number): Version {
    const { cache, version } = this;
    const isCached = cache.get(key, hash, version);
    if (isCached && version.answers(timeMs)) return version;
    if (!(isCached && version.isNewest)) this.readNewest(key);
    // A late event most often wants the version just before the newest.
    for (let low = 0, high = version.sequence - 1, probe = high; !version.answers(timeMs); probe = (low + high) >>> 1) {
      version.decode(this.level.getSync(this.olderKey(key, probe))!);
      if (timeMs < version.fromMs) high = probe - 1;
      else low = probe + 1;
    }
    cache.put(key, hash, version);
    cache.trim();
    return version;
  }

  close(): Promise<void> {
    return this.level.close();
  }

  private readNewest(key: Span): void {
    const stored = this.level.getSync(this.newestKey(key));
    if (stored) this.version.decode(stored);
    else this.version.becomeAbsent();
  }

  private newestKey(key: Span): Buffer {
    return this.keyBytes.clear().byte(NEWEST_PREFIX).span(key).view();
  }

  private olderKey(key: Span, sequence: number): Buffer {
    return this.keyBytes.clear().byte(OLDER_PREFIX).span(key).int32(sequence).view();
  }
}

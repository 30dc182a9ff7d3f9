// What a task has worked out, in LevelDB. Its changes go into a compacted changelog in the task's transaction, and
// onto the disk only after that has been committed. So the disk is never ahead, and the changelog's tail completes it.
import type { ClassicLevel } from 'classic-level';
import { ByteWriter } from '../base/bytes.ts';
import { HOUR_MS } from '../base/time.ts';
import type { Fetched } from '../log/log.ts';
import type { Outbox } from '../log/outbox.ts';
import { RecordCursor } from '../log/record-cursor.ts';
import { recordChecksums } from './file-checksums.ts';
import { type Checkpoint, checkpointKey, type FileOptions, openTableFiles } from './table-files.ts';

/** A text with one character for each byte. Such texts are cheaper to make, compare and look up than buffers. */
export type Bytes = string;

/** Sorts after any of them. */
const BEYOND = '\u0100';
const RANGE_BYTES_MAX = 2 ** 23;
const [keyBytes, valueBytes] = [new ByteWriter(), new ByteWriter()];

/** No key may start with "c", under which the checkpoint lies. */
export class TaskState {
  readonly reads = { cached: 0, fromDisk: 0 };
  /** The size of the changes that have not been saved. */
  changedBytes = 0;
  private readonly changes = new Map<Bytes, Bytes | null>();
  private readonly remembered = new Map<Bytes, Bytes | null>();

  private constructor(
    private readonly level: ClassicLevel<Bytes, Bytes>,
    private checkpoint: Checkpoint,
    private readonly directory: string,
  ) {}

  /** `ends` has the one end of the task's partition of the changelog. */
  static async open(options: FileOptions): Promise<TaskState> {
    const { level, checkpoint } = await openTableFiles({ ...options, hasTexts: true });
    return new TaskState(level as unknown as ClassicLevel<Bytes, Bytes>, checkpoint, options.directory);
  }

  /** How much of the changelog is on the disk. */
  get offset(): number {
    return this.checkpoint.offsets[0] ?? 0;
  }

  get(key: Bytes): Bytes | undefined {
    const changed = this.changes.get(key);
    this.reads[changed === undefined ? 'fromDisk' : 'cached']++;
    return changed === undefined ? this.level.getSync(key) : (changed ?? undefined);
  }

  /** For a key that is read again and again: it is kept in memory until the next save. */
  recall(key: Bytes): Bytes | undefined {
    const known = this.changes.has(key) ? undefined : this.remembered.get(key);
    if (known !== undefined) this.reads.cached++;
    else this.remembered.set(key, this.get(key) ?? null);
    return this.remembered.get(key) ?? undefined;
  }

  /** Undefined deletes. */
  set(key: Bytes, value: Bytes | undefined): void {
    this.changes.set(key, value ?? null);
    this.changedBytes += key.length + (value?.length ?? 0);
  }

  /** Entries whose keys start with the prefix, without it, as they were at the last save. It may give fewer than there are. */
  async range(
    prefix: Bytes,
    after: Bytes | undefined,
    limit: number,
  ): Promise<{ entries: [Bytes, Bytes][]; isAll: boolean }> {
    const start = after === undefined ? { gte: prefix } : { gt: prefix + after };
    const iterator = this.level.iterator({ ...start, lt: prefix + BEYOND, highWaterMarkBytes: RANGE_BYTES_MAX });
    const found = await iterator.nextv(limit).finally(() => iterator.close());
    const sizeBytes = found.reduce((sum, [key, value]) => sum + Buffer.byteLength(key) + Buffer.byteLength(value), 0);
    const entries = found.map(([key, value]): [Bytes, Bytes] => [key.slice(prefix.length), value]);
    return { entries, isAll: found.length < limit && sizeBytes < RANGE_BYTES_MAX };
  }

  addChangesTo(changelog: Outbox, partition: number, nowMs: number): void {
    for (const [key, value] of this.changes)
      changelog.add(
        partition,
        nowMs,
        keyBytes.clear().latin1(key),
        value === null ? null : valueBytes.clear().latin1(value),
      );
  }

  /** The changes must be in the changelog, below this offset. */
  async save(offset: number, isAtEnd = true): Promise<void> {
    const { checkpoint, changes } = this;
    const syncedAtMs = isAtEnd ? Date.now() : checkpoint.syncedAtMs;
    this.remembered.clear();
    if (changes.size === 0 && offset === this.offset && syncedAtMs - checkpoint.syncedAtMs < HOUR_MS) return;
    const batch = this.level.batch().del(String(checkpointKey(checkpoint)));
    for (const [key, value] of changes) value === null ? batch.del(key) : batch.put(key, value);
    this.checkpoint = { ...checkpoint, number: checkpoint.number + 1, offsets: { 0: offset }, syncedAtMs };
    await batch.put(String(checkpointKey(this.checkpoint)), JSON.stringify(this.checkpoint)).write();
    this.forget();
  }

  /** Drops the changes that have not been saved. */
  forget(): void {
    this.changes.clear();
    this.remembered.clear();
    this.changedBytes = 0;
  }

  restore(fetched: Fetched): Promise<void> {
    for (const record = new RecordCursor(fetched); record.next(); )
      this.set(record.key!.text('latin1'), record.value?.text('latin1'));
    return this.save(fetched.next, fetched.next >= fetched.readableEnd);
  }

  async close(): Promise<void> {
    await this.level.close();
    await recordChecksums(this.directory);
  }
}

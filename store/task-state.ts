// What a task has worked out, in LevelDB. Its changes go into a compacted changelog in the task's transaction, and
// onto the disk only after that has been committed. So the disk is never ahead, and the changelog's tail completes it.

import type { ClassicLevel } from 'classic-level';
import { ByteWriter } from '../base/bytes.ts';
import { HOUR_MS } from '../base/time.ts';
import type { Fetched } from '../log/log.ts';
import type { RecordBatchBuilder } from '../log/record-batch-builder.ts';
import { RecordCursor } from '../log/record-cursor.ts';
import type { Bytes } from '../schema/keys/byte-string.ts';
import { recordChecksums } from './file-checksums.ts';
import { type Checkpoint, checkpointKey, type FileOptions, openTableFiles } from './table-files.ts';

export interface StateOptions extends FileOptions {
  readonly cacheBytes: number;
}

/** About what the heap needs for one besides its content. */
const ENTRY_BYTES = 150;
const REMEMBERED_BYTES_MAX = 2 ** 26;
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
  private rememberedBytes = 0;

  private constructor(
    private readonly level: ClassicLevel<Bytes, Bytes>,
    private checkpoint: Checkpoint,
    private readonly options: StateOptions,
  ) {}

  /** `ends` has the one end of the task's partition of the changelog. */
  static async open(options: StateOptions): Promise<TaskState> {
    const { level, checkpoint } = await openTableFiles({ ...options, hasTexts: true });
    return new TaskState(level as unknown as ClassicLevel<Bytes, Bytes>, checkpoint, options);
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

  /** For a key that is read again and again: it is kept in memory, until that is full. */
  recall(key: Bytes): Bytes | undefined {
    const known = this.remembered.get(key);
    if (known === undefined) return this.remember(key, this.get(key));
    this.reads.cached++;
    return known ?? undefined;
  }

  /** Undefined deletes. */
  set(key: Bytes, value: Bytes | undefined): void {
    this.changes.set(key, value ?? null);
    this.changedBytes += key.length + (value?.length ?? 0);
    const known = this.remembered.get(key);
    if (known === undefined) return;
    this.rememberedBytes -= ENTRY_BYTES + key.length + (known?.length ?? 0);
    this.remember(key, value);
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

  addChangesTo(changelog: RecordBatchBuilder, partition: number, nowMs: number): void {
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
    if (changes.size === 0 && offset === this.offset && syncedAtMs - checkpoint.syncedAtMs < HOUR_MS) return;
    const batch = this.level.batch().del(String(checkpointKey(checkpoint)));
    for (const [key, value] of changes) value === null ? batch.del(key) : batch.put(key, value);
    this.checkpoint = { ...checkpoint, number: checkpoint.number + 1, offsets: { 0: offset }, syncedAtMs };
    await batch.put(String(checkpointKey(this.checkpoint)), JSON.stringify(this.checkpoint)).write();
    changes.clear();
    this.changedBytes = 0;
  }

  /** Drops the changes that have not been saved. */
  forget(): void {
    this.changes.clear();
    this.remembered.clear();
    [this.changedBytes, this.rememberedBytes] = [0, 0];
  }

  restore(fetched: Fetched, prefix = ''): Promise<void> {
    for (const record = new RecordCursor(fetched); record.next(); )
      this.set(prefix + record.key!.text('latin1'), record.value?.text('latin1'));
    return this.save(fetched.next, fetched.next >= fetched.readableEnd);
  }

  async close(): Promise<void> {
    await this.level.close();
    await recordChecksums(this.options.directory);
  }

  private remember(key: Bytes, value: Bytes | undefined): Bytes | undefined {
    this.rememberedBytes += ENTRY_BYTES + key.length + (value?.length ?? 0);
    this.remembered.set(key, value ?? null);
    if (this.rememberedBytes < Math.min(this.options.cacheBytes, REMEMBERED_BYTES_MAX)) return value;
    this.remembered.clear();
    this.rememberedBytes = 0;
    return value;
  }
}

// Retention and compaction for the embedded log, by the rules of a Kafka broker.
import { setImmediate } from 'node:timers/promises';
import { ByteWriter, Span } from '../../base/bytes.ts';
import { toBuffer } from '../../base/sqlite.ts';
import * as format from '../batch-format.ts';
import type { TopicSettings } from '../log.ts';
import { RecordCursor } from '../record-cursor.ts';
import type { Storage, StoredPartition } from './storage.ts';

type Compaction = Extract<TopicSettings['cleanup'], { kind: 'compact' }>;

/** One pass remembers at most this many keys; the next pass goes on from there. */
const KEYS_MAX = 1_000_000;
const STEP_BYTES = 2 ** 20;

export async function cleanUp(storage: Storage, nowMs: number, signal: AbortSignal): Promise<void> {
  for (const { name } of storage.sql('SELECT name FROM topics').all()) {
    const cleanup = storage.settings(name)?.cleanup;
    for (const partition of storage.partitions(name)) {
      if (signal.aborted || !cleanup) return;
      if (cleanup.kind === 'compact') await new Pass(storage, partition, cleanup, nowMs, signal).run();
      else await expire(storage, partition, nowMs - cleanup.retentionMs);
    }
  }
}

/** Returns the end of the unbroken run of batches, from `from` on, that hold nothing newer than `timeMs`. */
function oldUntil(storage: Storage, { id, end }: StoredPartition, from: number, timeMs: number): number {
  const { offset } = storage
    .sql(`SELECT max(next_offset) AS offset FROM batches WHERE partition_id = ?1 AND next_offset > ?2
      AND next_offset < coalesce((SELECT min(next_offset) FROM batches
        WHERE partition_id = ?1 AND next_offset > ?2 AND max_time_ms > ?3), ?4 + 1)`)
    .get(id, from, timeMs, end);
  return offset ?? from;
}

async function expire(storage: Storage, partition: StoredPartition, timeMs: number): Promise<void> {
  if (timeMs < 0) return;
  const until = oldUntil(storage, partition, partition.start, timeMs);
  if (until > partition.start) await storage.write(() => storage.discardBelow(partition, until));
  await setImmediate();
}

interface StoredBatch {
  readonly nextOffset: number;
  readonly tombstonesUntilMs: number | null;
  readonly bytes: Buffer;
}

/** One compaction of one partition. */
class Pass {
  /** The offset of the newest record of each key. */
  private readonly newest = new Map<string, number>();

  constructor(
    private readonly storage: Storage,
    private readonly partition: StoredPartition,
    private readonly settings: Compaction,
    private readonly nowMs: number,
    private readonly signal: AbortSignal,
  ) {}

  async run(): Promise<void> {
    const { storage, partition } = this;
    if (this.settings.lagMs > this.nowMs) return;
    const cleanable = oldUntil(storage, partition, partition.compacted, this.nowMs - this.settings.lagMs);
    if (!this.isDue(cleanable)) return;
    const until = await this.walk(partition.compacted, cleanable, 'read', (batch) => this.remember(batch));
    await this.walk(0, until, 'write', (batch) => this.rewrite(batch));
    if (this.signal.aborted) return;
    await storage.write(() =>
      storage
        .sql('UPDATE partitions SET compacted_offset = max(compacted_offset, ?) WHERE id = ?')
        .run(until, partition.id),
    );
  }

  /** A pass reads the whole partition, so it waits until a third of it is new, or tombstones are due. */
  private isDue(cleanable: number): boolean {
    const { clean, dirty, tombstonesDue } = this.storage
      .sql(`SELECT total(length(bytes)) FILTER (WHERE next_offset <= ?2) AS clean,
        total(length(bytes)) FILTER (WHERE next_offset > ?2) AS dirty,
        min(tombstones_until_ms) <= ?4 AS tombstonesDue FROM batches WHERE partition_id = ?1 AND next_offset <= ?3`)
      .get(this.partition.id, this.partition.compacted, cleanable, this.nowMs);
    return tombstonesDue === 1 || (dirty > 0 && dirty >= clean / 2);
  }

  /** Visits batches in short transactions while `visit` asks for more, and returns the offset that it reached. */
  private async walk(
    from: number,
    until: number,
    mode: 'read' | 'write',
    visit: (batch: StoredBatch) => boolean,
  ): Promise<number> {
    let offset = from;
    let more = true;
    while (more && offset < until && !this.signal.aborted) {
      await this.storage[mode](() => {
        for (let sizeBytes = 0; more && offset < until && sizeBytes < STEP_BYTES; ) {
          const row = this.storage
            .sql(`SELECT next_offset AS nextOffset, tombstones_until_ms AS tombstonesUntilMs, bytes FROM batches
              WHERE partition_id = ? AND next_offset > ? AND next_offset <= ? ORDER BY next_offset LIMIT 1`)
            .get(this.partition.id, offset, until);
          offset = row?.nextOffset ?? until;
          if (row) more = visit({ ...row, bytes: format.verify(toBuffer(row.bytes), this.partition) });
          sizeBytes += row?.bytes.length ?? 0;
        }
      });
      await setImmediate();
    }
    return offset;
  }

  private records({ bytes }: StoredBatch): RecordCursor {
    return new RecordCursor({ ...this.partition, offset: 0, batches: [bytes] });
  }

  private remember(batch: StoredBatch): boolean {
    for (const record = this.records(batch); record.next(); ) {
      if (record.key) this.newest.set(record.key.text('latin1'), record.offset);
    }
    return this.newest.size < KEYS_MAX;
  }

  private rewrite(batch: StoredBatch): boolean {
    // A tombstone's time runs from its first compaction, so a reader that has just seen the old row still gets it.
    const tombstonesUntilMs = batch.tombstonesUntilMs ?? this.nowMs + this.settings.tombstoneMs;
    const dropTombstones = batch.tombstonesUntilMs !== null && tombstonesUntilMs <= this.nowMs;
    const kept = new ByteWriter(batch.bytes.length).range(Span.of(batch.bytes), 0, format.HEADER_BYTES);
    let count = 0;
    let hasTombstones = false;
    for (const record = this.records(batch); record.next(); ) {
      const superseded = record.key !== null && record.offset < (this.newest.get(record.key.text('latin1')) ?? 0);
      if (superseded || (record.value === null && dropTombstones)) continue;
      kept.span(record.raw);
      count++;
      hasTombstones ||= record.value === null;
    }
    const where = 'WHERE partition_id = ? AND next_offset = ?';
    if (count === 0) this.storage.sql(`DELETE FROM batches ${where}`).run(this.partition.id, batch.nextOffset);
    else if (kept.length < batch.bytes.length || (hasTombstones && batch.tombstonesUntilMs === null)) {
      kept.buffer.writeInt32BE(count, format.COUNT_AT);
      this.storage
        .sql(`UPDATE batches SET bytes = ?, tombstones_until_ms = ? ${where}`)
        .run(format.seal(kept.view()), hasTombstones ? tombstonesUntilMs : null, this.partition.id, batch.nextOffset);
    }
    return true;
  }
}

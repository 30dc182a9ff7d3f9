// A whole table in LevelDB, as its topic has it, for reading by key and by the start of a key.

import { join as joinPath } from 'node:path';
import type { StageConfig } from '../config/config.ts';
import type { PartContext } from '../coordination/context.ts';
import { TOMBSTONE_MS } from '../coordination/cuts.ts';
import type { LocalLock } from '../coordination/local-lock.ts';
import { takeFreeSlot } from '../coordination/worker-slots.ts';
import type { Reader } from '../log/log.ts';
import { endOffsets } from '../log/offsets.ts';
import type { Bytes } from '../schema/keys/byte-string.ts';
import { TaskState } from './task-state.ts';

const ROW_PREFIX = 'r';

export interface Found {
  readonly entries: readonly (readonly [key: Bytes, value: Bytes])[];
  readonly isAll: boolean;
}

export class RowCopy {
  private readonly reader: Reader;
  private readAtMs = Date.now();
  /** The reading that is under way, and the one that those who ask meanwhile share. */
  private current: Promise<void> = Promise.resolve();
  private next: Promise<void> | undefined;

  private constructor(
    context: PartContext,
    private readonly topic: string,
    private readonly partitions: readonly TaskState[],
    private readonly lock: LocalLock,
  ) {
    this.reader = context.log.reader();
  }

  /** LevelDB admits one process, so each takes a folder of its own. */
  static async open(context: PartContext, stage: StageConfig, source: string): Promise<RowCopy> {
    const ends = await endOffsets(context.log, stage.topic);
    const { seat, lock } = takeFreeSlot((number) => `${context.lockPath(stage.part, number)}.rows`);
    const partitions: TaskState[] = [];
    const onDiscard = (reason: string): void => context.logger(stage.name, `restoring its rows: ${reason}`);
    for (const [partition, end] of ends.entries()) {
      const directory = joinPath(context.stateDirectory(stage.part), `rows-${seat}`, String(partition));
      partitions.push(
        await TaskState.open({ directory, source, tombstoneMs: TOMBSTONE_MS, ends: [end], cacheBytes: 0, onDiscard }),
      );
    }
    return new RowCopy(context, stage.topic, partitions, lock);
  }

  /** It may have missed a delete by now, which only opening it again finds out. */
  get isStale(): boolean {
    return Date.now() - this.readAtMs > TOMBSTONE_MS / 2;
  }

  /** Takes in all that can be read of the topic at the time of the call. */
  catchUp(): Promise<void> {
    this.next ??= this.current.then(() => {
      this.next = undefined;
      return this.read();
    });
    this.current = this.next.catch(() => undefined);
    return this.next;
  }

  find(key: Bytes): Found {
    const values = this.partitions.flatMap((partition) => partition.get(ROW_PREFIX + key) ?? []);
    return { entries: values.map((value) => [key, value]), isAll: true };
  }

  async range(prefix: Bytes, after: Bytes | undefined, limit: number): Promise<Found> {
    const start = after?.startsWith(prefix) ? after.slice(prefix.length) : undefined;
    const pages = await Promise.all(this.partitions.map((one) => one.range(ROW_PREFIX + prefix, start, limit + 1)));
    // Beyond the last key of a page that is not whole, some may be missing.
    const [bound] = pages.flatMap(({ entries, isAll }) => (isAll ? [] : entries.at(-1)![0])).sort();
    const entries = pages
      .flatMap((page) => page.entries.filter(([key]) => bound === undefined || key <= bound))
      .sort(([a], [b]) => (a < b ? -1 : 1));
    return {
      entries: entries.slice(0, limit).map(([key, value]) => [prefix + key, value]),
      isAll: bound === undefined && entries.length <= limit,
    };
  }

  async close(): Promise<void> {
    this.reader.close();
    await this.current;
    await Promise.all(this.partitions.map((partition) => partition.close())).finally(() => this.lock.release());
  }

  private async read(): Promise<void> {
    const { topic, partitions } = this;
    const ends = new Map<number, number>();
    this.readAtMs = Date.now();
    for (;;) {
      const behind = partitions
        .map(({ offset }, partition) => ({ topic, partition, offset }))
        .filter(({ partition, offset }) => offset < (ends.get(partition) ?? Infinity));
      if (behind.length === 0) return;
      const results = await this.reader.fetch(behind, 0);
      // A fetch may leave out the partitions that have nothing new.
      if (results.length === 0) return;
      for (const fetched of results) {
        if (!ends.has(fetched.partition)) ends.set(fetched.partition, fetched.readableEnd);
        await partitions[fetched.partition]!.restore(fetched, ROW_PREFIX);
      }
    }
  }
}

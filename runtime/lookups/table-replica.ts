import { existsSync } from 'node:fs';
import { join as joinPath } from 'node:path';
import { digest } from '../../base/digest.ts';
import { DAY_MS } from '../../base/time.ts';
import type { JoinConfig } from '../../config/config.ts';
import type { PartContext } from '../../coordination/context.ts';
import { type ConnectorCut, TOMBSTONE_MS } from '../../coordination/cuts.ts';
import type { Step } from '../../joins/plan.ts';
import { endOffsets } from '../../log/offsets.ts';
import { hasHistory, type TableSource } from '../../store/table-source.ts';
import { TableStore } from '../../store/table-store.ts';
import { type RowLoader, rowLoader } from './rows.ts';
import { TableTask } from './table-task.ts';

/** What a broker keeps a tombstone for, unless it is told otherwise. */
const FOREIGN_TOMBSTONE_MS = DAY_MS;

/** Names the log and the fields that a store's rows come from. */
export function rowSourceOf({ lookup, row }: Step, { captureId, key, foreign, partitions }: TableSource): string {
  return digest([captureId, lookup.table.topic, row.text, key, foreign, partitions, lookup.by]);
}

/** What one worker holds of one lookup's table. */
export class TableReplica {
  /** By task. A table that is held whole is the one task 0. */
  readonly tasks = new Map<number, TableTask>();
  /** Differs between two copies when the stores of one cannot serve the other. */
  readonly identity: string;
  private readonly rowSource: string;
  private readonly load: RowLoader;
  private ends: readonly number[] = [];

  constructor(
    private readonly context: PartContext,
    private readonly join: JoinConfig,
    private readonly directory: string,
    readonly step: Step,
    readonly source: TableSource,
  ) {
    this.rowSource = rowSourceOf(step, source);
    this.identity = digest([this.rowSource, step.lookup.name, step.partitions]);
    this.load = rowLoader(source, step);
  }

  isStored(task: number): boolean {
    return this.step.partitions !== undefined && existsSync(this.directoryOf(task));
  }

  /** Opens the stores of these tasks, and closes the others. */
  async hold(tasks: readonly number[]): Promise<void> {
    const { partitions } = this.step;
    const wanted = partitions === undefined ? [0] : tasks.filter((task) => task < partitions);
    for (const [number, task] of this.tasks) {
      if (wanted.includes(number)) continue;
      this.tasks.delete(number);
      await task.store.close();
    }
    this.ends = await endOffsets(this.context.log, this.step.lookup.table.topic);
    for (const task of wanted) if (!this.tasks.has(task)) this.tasks.set(task, await this.open(task));
  }

  advance(cut: ConnectorCut | undefined, nowMs: number): void {
    for (const task of this.tasks.values()) {
      if (cut) task.advance(cut, nowMs);
      else if (this.source.foreign) task.advanceTo(this.ends);
    }
  }

  /** How many changes the stores have yet to read. */
  lag(cut: ConnectorCut | undefined): number {
    const offsets = cut?.tables[this.step.lookup.table.topic]?.offsets ?? this.ends;
    return [...this.tasks.values()].reduce((sum, task) => sum + task.lagBehind(offsets), 0);
  }

  async close(): Promise<void> {
    const tasks = [...this.tasks.values()];
    this.tasks.clear();
    await Promise.all(tasks.map(({ store }) => store.close()));
  }

  private async open(task: number): Promise<TableTask> {
    const { context, join, source, step } = this;
    const { table } = step.lookup;
    const what = step.partitions === undefined ? table.name : `partition ${task} of ${table.name}`;
    const store = await TableStore.open({
      directory: this.directoryOf(task),
      source: this.rowSource,
      ends: this.ends,
      tombstoneMs: source.foreign ? FOREIGN_TOMBSTONE_MS : TOMBSTONE_MS,
      keepsHistory: hasHistory(source),
      cacheBytes: Math.floor(join.cacheBytes / join.lookups.length / (step.partitions ?? 1)),
      onDiscard: (reason) => context.logger(join.name, `restoring ${what}: ${reason}`),
    });
    const partitions = step.partitions === undefined ? [...this.ends.keys()] : [task];
    return new TableTask(table.topic, partitions, store, this.load, source.connector, step);
  }

  private directoryOf(task: number): string {
    return joinPath(this.directory, this.step.lookup.name, this.step.partitions === undefined ? 'whole' : String(task));
  }
}

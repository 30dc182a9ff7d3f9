import { existsSync } from 'node:fs';
import { join as joinPath } from 'node:path';
import { formatCount } from '../base/format.ts';
import { PROGRESS_EVERY_MS } from '../base/logger.ts';
import { every } from '../base/time.ts';
import type { JoinConfig } from '../config/config.ts';
import type { PartContext } from '../coordination/context.ts';
import { type OutputTableCut, type StageCut, TOMBSTONE_MS } from '../coordination/cuts.ts';
import type { Lease } from '../coordination/lease.ts';
import { FETCH_WAIT_MS, type Fetched, type Position, type Reader } from '../log/log.ts';
import { endOffsets } from '../log/offsets.ts';
import { TaskState } from '../store/task-state.ts';
import type { Hand, Stores } from './engine.ts';

/** The earliest of the tasks' pending changes, and the time at which the last of them was loaded. */
export function carryOver({ active, before }: Hand): Pick<OutputTableCut, 'pendingMs' | 'loadedAtMs'> {
  const cuts = before.map(({ cut }) => cut!.table!);
  const [pending, loaded] = [
    cuts.flatMap(({ pendingMs }) => pendingMs ?? []),
    cuts.flatMap(({ loadedAtMs }) => loadedAtMs ?? []),
  ];
  return {
    pendingMs: pending.length > 0 ? Math.min(...pending) : undefined,
    loadedAtMs: loaded.length === active.length ? Math.max(...loaded) : undefined,
  };
}

/** The states of the tasks that a worker runs or keeps warm. */
export class TaskStates implements Stores {
  /** Up to when the led tasks have taken in their tables' changes. */
  private ledMs = 0;
  readonly held = new Map<number, TaskState>();
  /** The states of these tasks are written by the worker, and need not follow their changelog. */
  private leading: readonly number[] = [];
  private ends: readonly number[] = [];

  constructor(
    private readonly context: PartContext,
    private readonly join: JoinConfig,
    private readonly directory: string,
    readonly topic: string,
  ) {}

  get watermarkMs(): number {
    const isWarmStandby = this.leading.length === 0 && this.held.size > 0 && this.lag === 0;
    return isWarmStandby ? Date.now() : this.ledMs;
  }

  get lag(): number {
    return [...this.held].reduce((lag, [task, { offset }]) => lag + Math.max(0, this.ends[task]! - offset), 0);
  }

  get reads(): Stores['reads'] {
    return [...this.held.values()].map(({ reads }) => reads);
  }

  isStored(task: number): boolean {
    return existsSync(this.directoryOf(task));
  }

  async hold(tasks: readonly number[]): Promise<void> {
    const { context, held, topic } = this;
    this.leading = [];
    for (const [task, state] of held) {
      state.forget();
      if (!tasks.includes(task) && held.delete(task)) await state.close();
    }
    this.ends = await endOffsets(context.log, topic);
    const source = (await context.log.identity(topic))!;
    for (const task of tasks.filter((one) => one < this.ends.length && !held.has(one))) {
      const onDiscard = (reason: string): void =>
        context.logger(this.join.name, `restoring the state of task ${task}: ${reason}`);
      const options = {
        source,
        tombstoneMs: TOMBSTONE_MS,
        ends: [this.ends[task]!],
        cacheBytes: this.join.cacheBytes / this.ends.length,
        onDiscard,
      };
      held.set(task, await TaskState.open({ ...options, directory: this.directoryOf(task) }));
    }
  }

  /** Reads the changelog up to where the term begins. From then on the worker writes these tasks' states. */
  async lead(active: readonly number[], lease: Lease<StageCut>, reader: Reader, over: AbortSignal): Promise<void> {
    const [own, ends] = [active.filter((task) => this.held.has(task)), lease.cut!.outputs[this.topic]!];
    const left = (): number =>
      own.reduce((sum, task) => sum + Math.max(0, ends[task]! - this.held.get(task)!.offset), 0);
    for (const isReportDue = every(PROGRESS_EVERY_MS); left() > 0 && !over.aborted; ) {
      await this.accept(await reader.fetch(this.positions(), FETCH_WAIT_MS));
      if (!isReportDue()) continue;
      lease.note = `restoring its state, with ${formatCount(left())} changes to go`;
      this.context.logger(this.join.name, lease.note);
    }
    [this.leading, lease.note] = [own, undefined];
  }

  /** Puts the led tasks' changes on the disk, once this cut has committed them. */
  async save({ outputs, watermarkMs }: StageCut): Promise<void> {
    this.ledMs = watermarkMs;
    // All must have ended before a failure closes the stores.
    const saves = await Promise.allSettled(
      this.leading.map((task) => this.held.get(task)!.save(outputs[this.topic]![task]!)),
    );
    for (const save of saves) if (save.status === 'rejected') throw save.reason;
  }

  positions(): Position[] {
    return [...this.held].flatMap(([partition, { offset }]) =>
      this.leading.includes(partition) ? [] : { topic: this.topic, partition, offset },
    );
  }

  async accept(results: readonly Fetched[]): Promise<boolean> {
    for (const fetched of results)
      if (fetched.topic === this.topic) await this.held.get(fetched.partition)!.restore(fetched);
    return true;
  }

  async close(): Promise<void> {
    const states = [...this.held.values()];
    this.held.clear();
    await Promise.all(states.map((state) => state.close()));
  }

  private directoryOf(task: number): string {
    return joinPath(this.directory, '_state', String(task));
  }
}

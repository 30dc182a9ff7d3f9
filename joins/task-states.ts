import { existsSync } from 'node:fs';
import { join as joinPath } from 'node:path';
import type { JoinConfig } from '../config/config.ts';
import { TOMBSTONE_MS } from '../log/cuts.ts';
import type { Fetched, Position } from '../log/log.ts';
import { endOffsets } from '../log/offsets.ts';
import type { Site } from '../log/site.ts';
import { TaskState } from '../store/task-state.ts';
import type { Stores } from './engine.ts';

/** The states of the tasks that a worker runs or keeps warm. */
export class TaskStates implements Stores {
  /** Up to when the led tasks have taken in their tables' changes. */
  ledMs = 0;
  readonly held = new Map<number, TaskState>();
  /** The states of these tasks are written by the worker, and need not follow their changelog. */
  leading: readonly number[] = [];
  private ends: readonly number[] = [];

  constructor(
    private readonly site: Site,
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
    const { site, held, topic } = this;
    this.leading = [];
    for (const [task, state] of held) {
      state.forget();
      if (!tasks.includes(task) && held.delete(task)) await state.close();
    }
    this.ends = await endOffsets(site.log, topic);
    const source = (await site.log.identity(topic))!;
    for (const task of tasks.filter((one) => !held.has(one))) {
      const onDiscard = (reason: string): void =>
        site.logger(this.join.name, `restoring the state of task ${task}: ${reason}`);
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

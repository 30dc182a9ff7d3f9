import type { Fetched, Position } from '../log/log.ts';
import type { TaskState } from '../store/task-state.ts';
import type { TableReplicas } from './lookups/table-replicas.ts';
import type { TaskStates } from './task-states.ts';
/**
 * A worker's LevelDB stores, each of which follows a topic: the tables that it looks rows up in, and its tasks' state.
 */
export class WorkerStores {
  readonly tables: TableReplicas | undefined;
  readonly states: TaskStates | undefined;
  private readonly all: readonly (TableReplicas | TaskStates)[];

  constructor({ tables, states }: { readonly tables?: TableReplicas; readonly states?: TaskStates }) {
    this.tables = tables;
    this.states = states;
    this.all = [tables, states].filter((stores) => stores !== undefined);
  }

  get watermarkMs(): number {
    return Math.min(...this.all.map(({ watermarkMs }) => watermarkMs));
  }

  /** How many changes the stores have yet to read. */
  get lag(): number {
    return this.all.reduce((sum, { lag }) => sum + lag, 0);
  }

  get reads(): TaskState['reads'][] {
    return this.all.flatMap(({ reads }) => reads);
  }

  /** Whether the task has files on this worker's disk, which would shorten its restore. */
  isStored(task: number): boolean {
    return this.all.some((stores) => stores.isStored(task));
  }

  /** Opens the stores of these tasks, and closes the others. */
  async hold(tasks: readonly number[]): Promise<void> {
    for (const stores of this.all) await stores.hold(tasks);
  }

  /** Where to fetch from. `unaccepted` are results that `accept` has yet to be given. */
  positions(unaccepted: readonly Fetched[] = []): Position[] {
    return [...(this.tables?.positions(unaccepted) ?? []), ...(this.states?.positions() ?? [])];
  }

  /** Takes in what was fetched. It returns false when a schema has changed, so that the stage must be planned again. */
  async accept(results: readonly Fetched[]): Promise<boolean> {
    if (this.states) await this.states.accept(results);
    return this.tables?.accept(results) ?? true;
  }

  async close(): Promise<void> {
    await Promise.all(this.all.map((stores) => stores.close()));
  }
}

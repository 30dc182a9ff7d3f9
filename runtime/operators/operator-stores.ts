import type { Fetched, Position } from '../../log/log.ts';
import type { Stores } from '../engine.ts';
import type { Tables } from '../lookups/tables.ts';
import type { TaskStates } from '../task-states.ts';

/** The tables that an operator reads and the states of its tasks, as one. */
export class OperatorStores implements Stores {
  private readonly all: readonly Stores[];

  constructor(
    readonly tables: Tables,
    readonly states: TaskStates | undefined,
  ) {
    this.all = states ? [tables, states] : [tables];
  }

  get watermarkMs(): number {
    return Math.min(...this.all.map(({ watermarkMs }) => watermarkMs));
  }

  get lag(): number {
    return this.all.reduce((sum, { lag }) => sum + lag, 0);
  }

  get reads(): Stores['reads'] {
    return this.all.flatMap(({ reads }) => reads);
  }

  isStored(task: number): boolean {
    return this.states?.isStored(task) ?? false;
  }

  async hold(tasks: readonly number[]): Promise<void> {
    for (const stores of this.all) await stores.hold(tasks);
  }

  positions(): Position[] {
    return this.all.flatMap((stores) => stores.positions());
  }

  async accept(results: readonly Fetched[]): Promise<boolean> {
    await this.states?.accept(results);
    return this.tables.accept(results);
  }

  async close(): Promise<void> {
    await Promise.all(this.all.map((stores) => stores.close()));
  }
}

// A chore is a background task that needs a scan of the task's state, such as rewriting every row that uses a changed
// value. It is stored with that state, and done a slice at a time and in turns, so it goes on after a kill and a large
// chore blocks no other.

import { tuning } from '../../base/tuning.ts';
import type { Bytes } from '../../schema/keys/byte-string.ts';
import type { TaskState } from '../../store/task-state.ts';
import { KEY } from './keys.ts';

interface Chore {
  readonly timeMs: number;
  /** The last key that its scan has handled. */
  readonly after?: Bytes;
  /**
   * The time of a change that came while the chore was under way. The chore then ends its scan and makes a second one,
   * because starting over at each change could keep it from ever ending.
   */
  readonly againMs?: number;
}

/** Does a slice. Returns where to go on after, or undefined when it has come to the end. */
export type Slice = (name: Bytes, after: Bytes | undefined, timeMs: number) => Promise<Bytes | undefined>;

export class Chores {
  /** No chore has an earlier time. Infinity when there is none. */
  pendingMs: number;
  /** The earliest time of the chores stored during this pass over them. It becomes `pendingMs` when the pass ends. */
  private roundMs = Infinity;
  private turnAfter: Bytes | undefined;

  constructor(
    private readonly state: TaskState,
    pendingMs: number,
  ) {
    this.pendingMs = pendingMs;
  }

  add(name: Bytes, timeMs: number): void {
    const stored = this.state.get(KEY.chore + name);
    const chore: Chore = stored ? JSON.parse(stored) : { timeMs };
    const next =
      chore.after === undefined
        ? { timeMs: Math.min(timeMs, chore.timeMs) }
        : { ...chore, againMs: Math.min(timeMs, chore.againMs ?? timeMs) };
    this.store(name, next);
    this.pendingMs = Math.min(this.pendingMs, timeMs);
  }

  /** Call it right after a save, since a scan of the state sees only what is on the disk. */
  async takeTurn(slice: Slice, isFull: () => boolean): Promise<void> {
    if (this.pendingMs === Infinity) return;
    if (this.turnAfter === undefined) this.roundMs = Infinity;
    const { entries, isAll } = await this.state.range(KEY.chore, this.turnAfter, tuning.tableJoinChoresPerTurn);
    for (const [name, stored] of entries) {
      const { timeMs, after, againMs }: Chore = JSON.parse(stored);
      const reached = await slice(name, after, timeMs);
      if (reached !== undefined) this.store(name, { timeMs, after: reached, againMs });
      else this.store(name, againMs === undefined ? undefined : { timeMs: againMs });
      this.turnAfter = name;
      if (isFull()) return;
    }
    if (isAll) {
      this.pendingMs = this.roundMs;
      this.turnAfter = undefined;
    }
  }

  private store(name: Bytes, chore: Chore | undefined): void {
    this.state.set(KEY.chore + name, chore && JSON.stringify(chore));
    if (chore) this.roundMs = Math.min(this.roundMs, chore.timeMs, chore.againMs ?? Infinity);
  }
}

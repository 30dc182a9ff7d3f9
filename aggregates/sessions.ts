// The open sessions of each group of a task. An event that bridges the gap between two sessions merges them.

import assert from 'node:assert/strict';
import type { Task } from '../runtime/operators/task.ts';
import { fail } from '../schema/incomputable.ts';
import type { Bytes } from '../schema/keys/byte-string.ts';

const SESSIONS_PREFIX = 's';
const OPEN_MAX = 100_000;

/** A session lasts from its first event until one gap after its last. */
export type Session = readonly [startMs: number, endMs: number];

/** `extend` relies on this order to find the sessions that an event touches. */
function assertInOrder(sessions: readonly Session[]): void {
  const isInOrder = sessions.every(([startMs], at) => at === 0 || sessions[at - 1]![1] <= startMs);
  assert(isInOrder, "a group's sessions overlap, or are out of order");
}

export class Sessions {
  /** The sessions of each group that this transaction has touched, in the order of time. */
  private readonly touched = new Map<Bytes, Session[]>();

  constructor(private readonly task: Task) {}

  /** Gives the session that the event is in, and the sessions that it replaces. */
  extend(group: Bytes, timeMs: number, gapMs: number): { session: Session; absorbed: Session[] } {
    const sessions = this.of(group);
    const after = sessions.findLastIndex(([startMs]) => startMs < timeMs + gapMs) + 1;
    const first = sessions.findLastIndex(([, endMs]) => endMs <= timeMs) + 1;
    const absorbed = sessions.slice(first, after);
    if (absorbed.length === 0 && sessions.length >= OPEN_MAX) fail(`its group has ${OPEN_MAX} open sessions`);
    const session: Session = [
      Math.min(timeMs, absorbed[0]?.[0] ?? timeMs),
      Math.max(timeMs + gapMs, absorbed.at(-1)?.[1] ?? 0),
    ];
    sessions.splice(first, absorbed.length, session);
    return { session, absorbed };
  }

  /** Gives the sessions that `extend` would replace. */
  touchedBy(group: Bytes, timeMs: number, gapMs: number): Session[] {
    return this.of(group).filter(([startMs, endMs]) => startMs < timeMs + gapMs && endMs > timeMs);
  }

  close(group: Bytes, startMs: number): void {
    const sessions = this.of(group);
    const at = sessions.findIndex((session) => session[0] === startMs);
    assert(at >= 0, "a window that closes is not among its group's open sessions");
    sessions.splice(at, 1);
  }

  flush(): void {
    for (const [group, sessions] of this.touched) {
      assertInOrder(sessions);
      this.task.write(SESSIONS_PREFIX + group, sessions.length > 0 ? sessions : undefined);
    }
    this.touched.clear();
  }

  private of(group: Bytes): Session[] {
    const known = this.touched.get(group);
    if (known) return known;
    const loaded = this.task.read<Session[]>(SESSIONS_PREFIX + group) ?? [];
    assertInOrder(loaded);
    this.touched.set(group, loaded);
    return loaded;
  }
}

// Which open sessions each group of a task has. An event that falls between two of them makes them one.

import type { Task } from '../runtime/operators/task.ts';
import { fail } from '../schema/incomputable.ts';
import type { Bytes } from '../schema/keys/byte-string.ts';

const SESSIONS_PREFIX = 's';
const OPEN_MAX = 100_000;

/** From its first event until the gap after its last. */
export type Session = readonly [startMs: number, endMs: number];

export class Sessions {
  /** In the order of time. */
  private readonly touched = new Map<Bytes, Session[]>();

  constructor(private readonly task: Task) {}

  /** Gives the session that the event is in, and the earlier ones that have gone into it. */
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

  close(group: Bytes, startMs: number): void {
    const sessions = this.of(group);
    sessions.splice(
      sessions.findIndex((session) => session[0] === startMs),
      1,
    );
  }

  flush(): void {
    for (const [group, sessions] of this.touched)
      this.task.write(SESSIONS_PREFIX + group, sessions.length > 0 ? sessions : undefined);
    this.touched.clear();
  }

  private of(group: Bytes): Session[] {
    if (!this.touched.has(group)) this.touched.set(group, this.task.read(SESSIONS_PREFIX + group) ?? []);
    return this.touched.get(group)!;
  }
}

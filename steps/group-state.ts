// What steps keep under one value of `by`, as one event or timer sees it. It counts only once that has gone through.

import type { Task } from '../runtime/operators/task.ts';
import { fail } from '../schema/incomputable.ts';
import type { Bytes } from '../schema/keys/byte-string.ts';
import { toBytes } from '../schema/keys/byte-string.ts';

const [VALUE_PREFIX, TIMERS_PREFIX, ROW_PREFIX] = ['v', 'k', 'r'];
const KEY_LENGTH_MAX = 1024;
const VALUE_LENGTH_MAX = 2 ** 20;
const CHANGES_LENGTH_MAX = 2 ** 24;
const TIMERS_MAX = 1000;

export interface Timer {
  readonly dueMs: number;
  readonly step: string;
  readonly name: string;
  /** The id of the event or timer that set it. */
  readonly cause: string;
}

/** A fold's row, with the digest of the schema that it was made under. */
type StoredRow = readonly [shape: string, row: unknown];

export const groupOfTimer = (name: Bytes): Bytes => name.slice(TIMERS_PREFIX.length);

function checkedName(name: unknown): string {
  const isUsable = typeof name === 'string' && name.length <= KEY_LENGTH_MAX;
  return isUsable ? name : fail(`a key or a timer's name is not a string of up to ${KEY_LENGTH_MAX} characters`);
}

export class GroupState {
  /** As JSON, so that a step which goes on to alter the value does not alter the state. */
  private readonly changes = new Map<Bytes, string | undefined>();
  private changesLength = 0;
  private saved: readonly Timer[] | undefined;
  private changedTimers: readonly Timer[] | undefined;

  constructor(
    private readonly task: Task,
    private readonly group: Bytes,
  ) {}

  /** Earliest first. */
  get timers(): readonly Timer[] {
    this.saved ??= this.task.read<Timer[]>(TIMERS_PREFIX + this.group) ?? [];
    return this.changedTimers ?? this.saved;
  }

  get row(): StoredRow | undefined {
    return this.read(ROW_PREFIX + this.group) as StoredRow | undefined;
  }

  set row(row: StoredRow | undefined) {
    this.write(ROW_PREFIX + this.group, row);
  }

  get(step: string, key: string): unknown {
    return this.read(this.keyOf(step, key));
  }

  /** Undefined deletes. */
  set(step: string, key: string, value: unknown): void {
    this.write(this.keyOf(step, key), value);
  }

  setTimer(timer: Timer): void {
    this.clearTimer(timer.step, timer.name);
    if (this.timers.length >= TIMERS_MAX) fail(`one key has more than ${TIMERS_MAX} timers`);
    this.changedTimers = [...this.timers, timer].sort((a, b) => a.dueMs - b.dueMs);
  }

  clearTimer(step: string, name: string): void {
    checkedName(name);
    this.changedTimers = this.timers.filter((timer) => timer.step !== step || timer.name !== name);
  }

  /** The task has one timer for the group, at the time of its earliest. */
  commit(): void {
    const { task, changedTimers } = this;
    for (const [key, json] of this.changes) task.writeJson(key, json);
    if (!changedTimers) return;
    const [key, before, now] = [TIMERS_PREFIX + this.group, this.saved![0], changedTimers[0]];
    if (before || now) task.write(key, now && changedTimers);
    if (before) task.clearTimer(before.dueMs, key);
    if (now) task.setTimer(now.dueMs, key);
  }

  private keyOf(step: string, key: string): Bytes {
    return VALUE_PREFIX + toBytes(JSON.stringify([step, checkedName(key)])) + this.group;
  }

  private read(key: Bytes): unknown {
    if (!this.changes.has(key)) return this.task.read(key);
    const json = this.changes.get(key);
    return json && JSON.parse(json);
  }

  private write(key: Bytes, value: unknown): void {
    const json: string | undefined = JSON.stringify(value);
    if (json && json.length > VALUE_LENGTH_MAX) fail(`a value is longer than ${VALUE_LENGTH_MAX} characters as JSON`);
    this.changesLength +=
      (this.changes.has(key) ? -(this.changes.get(key)?.length ?? 0) : key.length) + (json?.length ?? 0);
    if (this.changesLength > CHANGES_LENGTH_MAX) fail(`one event stores more than ${CHANGES_LENGTH_MAX} characters`);
    this.changes.set(key, json);
  }
}

// The state that steps keep under one value of `by`, as one invocation sees it. Only `commit` passes changes on.

import type { Task } from '../runtime/operators/task.ts';
import { fail } from '../schema/incomputable.ts';
import type { Bytes } from '../schema/keys/byte-string.ts';
import { toBytes } from '../schema/keys/byte-string.ts';

const VALUE_PREFIX = 'v';
const TIMERS_PREFIX = 'k';
const ROW_PREFIX = 'r';
const KEY_LENGTH_MAX = 1024;
const VALUE_LENGTH_MAX = 2 ** 20;
const CHANGES_LENGTH_MAX = 2 ** 24;
const TIMERS_MAX = 1000;

/** It is stored as JSON, and its digest is the id of its firing, so its keys and their order must stay. */
export interface Timer {
  readonly dueMs: number;
  readonly step: string;
  readonly name: string;
  /** The id of the event or timer that set it. */
  readonly cause: string;
}

/** A fold's row, with the digest of the schema that it was made under. */
type StoredRow = readonly [schemaDigest: string, row: unknown];

export const groupOfTimer = (name: Bytes): Bytes => name.slice(TIMERS_PREFIX.length);

function checkedName(name: unknown): string {
  const isUsable = typeof name === 'string' && name.length <= KEY_LENGTH_MAX;
  return isUsable ? name : fail(`a key or a timer's name is not a string of up to ${KEY_LENGTH_MAX} characters`);
}

function refuseNonFinite(_key: string, value: unknown): unknown {
  return typeof value === 'number' && !Number.isFinite(value) ? fail('a stored value has NaN or an infinity') : value;
}

export class GroupState {
  /** The values are kept as JSON, so that a step which goes on to alter the value does not alter the state. */
  private readonly changes = new Map<Bytes, string | undefined>();
  private changesLength = 0;
  private savedTimers: readonly Timer[] | undefined;
  private changedTimers: readonly Timer[] | undefined;

  constructor(
    private readonly task: Task,
    private readonly group: Bytes,
  ) {}

  /** The group's timers, earliest first. */
  get timers(): readonly Timer[] {
    this.savedTimers ??= this.task.read<Timer[]>(TIMERS_PREFIX + this.group) ?? [];
    return this.changedTimers ?? this.savedTimers;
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

  /** An undefined value deletes the key. */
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

  /** Passes the changes to the task, which keeps only one timer for the group, at the time of the group's earliest. */
  commit(): void {
    const { task, changedTimers } = this;
    for (const [key, json] of this.changes) task.writeJson(key, json);
    if (!changedTimers) return;
    const key = TIMERS_PREFIX + this.group;
    const [oldEarliest] = this.savedTimers!;
    const [newEarliest] = changedTimers;
    if (oldEarliest || newEarliest) task.write(key, newEarliest ? changedTimers : undefined);
    if (oldEarliest) task.clearTimer(oldEarliest.dueMs, key);
    if (newEarliest) task.setTimer(newEarliest.dueMs, key);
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
    // JSON writes NaN and the infinities as null. Looking for them is slow, so it is done only where they can be.
    if (json?.includes('null')) JSON.stringify(value, refuseNonFinite);
    if (json && json.length > VALUE_LENGTH_MAX) fail(`a value is longer than ${VALUE_LENGTH_MAX} characters as JSON`);
    if (this.changes.has(key)) this.changesLength -= this.changes.get(key)?.length ?? 0;
    else this.changesLength += key.length;
    this.changesLength += json?.length ?? 0;
    if (this.changesLength > CHANGES_LENGTH_MAX) fail(`one event stores more than ${CHANGES_LENGTH_MAX} characters`);
    this.changes.set(key, json);
  }
}

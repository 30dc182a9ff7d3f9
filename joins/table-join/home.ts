// A task as the home of its base rows. It alone writes their output, from what it holds at that moment. An answer is kept
// under the value that it is for, so one for a value that a row has left can never reach that row.
import { Span } from '../../base/bytes.ts';
import type { Headers } from '../../log/headers.ts';
import { Unreadable } from '../../schema/registry.ts';
import type { Bytes, TaskState } from '../../store/task-state.ts';
import type { Chores } from './chores.ts';
import type { Composer } from './composer.ts';
import { AWAITED, KEY, keyOf, MAIL, NOTHING, type Post } from './keys.ts';
import type { TablePlan } from './table-plan.ts';

export interface Output {
  /** A null value is a tombstone. */
  write(key: Bytes, value: Span | null, headers: Headers | undefined, timeMs: number): void;
  reject(key: Bytes, reason: string, timeMs: number): void;
  isFull(): boolean;
}

interface Row {
  readonly base: Bytes;
  readonly isInOutput: boolean;
  /** By lookup. */
  readonly values: readonly (Bytes | undefined)[];
}

const ASKERS_A_SLICE = 2000;

function encodeRow({ base, isInOutput, values }: Row): Bytes {
  let encoded = isInOutput ? '1' : '0';
  for (const value of values) encoded += value === undefined ? '\0' : `=${value}\0`;
  return encoded + base;
}

function decodeRow(encoded: Bytes, lookups: number): Row {
  const values: (Bytes | undefined)[] = [];
  let at = 1;
  for (let end = 0; values.length < lookups; at = end + 1) {
    end = encoded.indexOf('\0', at);
    values.push(end === at ? undefined : encoded.slice(at + 1, end));
  }
  return { base: encoded.slice(at), isInOutput: encoded[0] === '1', values };
}

export class Home {
  constructor(
    private readonly task: number,
    private readonly plan: TablePlan,
    private readonly state: TaskState,
    private readonly chores: Chores,
    private readonly composer: Composer,
    private readonly out: Post & Output,
  ) {}

  /** Undefined deletes. */
  change(key: Bytes, base: Bytes | undefined, timeMs: number): void {
    const stored = this.state.get(KEY.row + key);
    const before = stored === undefined ? undefined : decodeRow(stored, this.plan.steps.length);
    if (base !== before?.base) this.write(key, base, before, stored, timeMs);
  }

  /** Writes the row again, if there is one, since something that it looks up has changed. */
  refresh(key: Bytes, timeMs: number): void {
    const stored = this.state.get(KEY.row + key);
    const before = stored === undefined ? undefined : decodeRow(stored, this.plan.steps.length);
    if (before) this.write(key, before.base, before, stored, timeMs);
  }

  takeAnswer(lookup: number, value: Bytes, found: Bytes, timeMs: number): void {
    const [key, { global }] = [keyOf(KEY.answer, lookup, value), this.plan.steps[lookup]!.lookup];
    const known = this.state.get(key) ?? (global ? NOTHING : undefined);
    // With no entry, we have stopped following the value.
    if (known === undefined || known === found) return;
    this.state.set(key, global && found === NOTHING ? undefined : found);
    const causeMs = known[0] === AWAITED ? Math.min(timeMs, Number(known.slice(1))) : timeMs;
    if (this.state.get(keyOf(KEY.askerCount, lookup, value))) this.chores.add(keyOf(KEY.asker, lookup, value), causeMs);
  }

  /** One slice of the rows that look a value up. Returns the key of the last, unless there are no more. */
  async refreshAskers(name: Bytes, after: Bytes | undefined, timeMs: number): Promise<Bytes | undefined> {
    const { entries, isAll } = await this.state.range(`${name}\0`, after, ASKERS_A_SLICE);
    for (const [key] of entries) {
      this.refresh(key, timeMs);
      if (this.out.isFull()) return key;
    }
    return isAll ? undefined : entries.at(-1)![0];
  }

  private write(
    key: Bytes,
    base: Bytes | undefined,
    before: Row | undefined,
    stored: Bytes | undefined,
    timeMs: number,
  ): void {
    const { out, composer } = this;
    const values: (Bytes | undefined)[] = [];
    const find = (lookup: number, value: Bytes | undefined): Bytes | undefined => {
      values.push(this.move(key, lookup, before?.values[lookup], value, timeMs));
      return value === undefined ? NOTHING : this.find(lookup, value, timeMs);
    };
    const row = base === undefined ? 'left-out' : composer.compose(base, find);
    // A row that waits stays as it was, and keeps what its later lookups follow.
    for (let lookup = values.length; lookup < this.plan.steps.length; lookup++) {
      const old = before?.values[lookup];
      values.push(row === 'waiting' ? old : this.move(key, lookup, old, undefined, timeMs));
    }
    if (row instanceof Span) out.write(key, row, composer.headers, timeMs);
    else if (row !== 'waiting' && before?.isInOutput) out.write(key, null, undefined, timeMs);
    if (row instanceof Unreadable) out.reject(key, row.reason, timeMs);
    const isInOutput = row === 'waiting' ? (before?.isInOutput ?? false) : row instanceof Span;
    const encoded = base === undefined ? undefined : encodeRow({ base, isInOutput, values });
    if (encoded !== stored) this.state.set(KEY.row + key, encoded);
  }

  /** Notes which value a row looks up now, and returns it. */
  private move(
    key: Bytes,
    lookup: number,
    old: Bytes | undefined,
    value: Bytes | undefined,
    timeMs: number,
  ): Bytes | undefined {
    if (this.plan.steps[lookup]!.isAtHome) return undefined;
    if (old !== value && old !== undefined) this.count(key, lookup, old, -1, timeMs);
    if (old !== value && value !== undefined) this.count(key, lookup, value, 1, timeMs);
    return value;
  }

  private count(key: Bytes, lookup: number, value: Bytes, step: 1 | -1, timeMs: number): void {
    const { state } = this;
    const countKey = keyOf(KEY.askerCount, lookup, value);
    const before = Number(state.recall(countKey) ?? 0);
    if (!this.plan.steps[lookup]!.lookup.global && before + Math.min(0, step) === 0) {
      state.set(keyOf(KEY.answer, lookup, value), step > 0 ? AWAITED + timeMs : undefined);
      this.tell(step > 0 ? MAIL.follow : MAIL.unfollow, lookup, value, timeMs);
    }
    state.set(countKey, before + step > 0 ? String(before + step) : undefined);
    state.set(keyOf(KEY.asker, lookup, `${value}\0${key}`), step > 0 ? '' : undefined);
  }

  private find(lookup: number, value: Bytes, timeMs: number): Bytes | undefined {
    if (this.plan.steps[lookup]!.isAtHome) return this.state.get(keyOf(KEY.found, lookup, value)) ?? NOTHING;
    const key = keyOf(KEY.answer, lookup, value);
    const found = this.state.recall(key) ?? NOTHING;
    if (found[0] !== AWAITED) return found;
    // The watermark stays below a time only while mail or a chore carries it.
    if (timeMs < Number(found.slice(1))) {
      this.state.set(key, AWAITED + timeMs);
      this.tell(MAIL.follow, lookup, value, timeMs);
    }
    return undefined;
  }

  private tell(letter: string, lookup: number, value: Bytes, timeMs: number): void {
    const { task, out } = this;
    out.send(
      task,
      out.taskOf(value, this.plan.steps[lookup]!.spread),
      keyOf(letter, lookup, value),
      String(task),
      timeMs,
    );
  }
}

// A task as the home of the base rows in its partition. It alone writes their output, from what it holds at that
// moment. It asks for a looked-up value by mail, which is a record from one task to another. The rows that look a value
// up are its askers, and a new answer rewrites them in a chore, which is a stored background task. An answer is kept
// under the value that it is for, so one for a value that a row has left can never reach that row.

import { Span } from '../../base/bytes.ts';
import { tuning } from '../../base/tuning.ts';
import type { Headers } from '../../log/headers.ts';
import type { Bytes } from '../../schema/keys/byte-string.ts';
import { Unreadable } from '../../schema/registry.ts';
import type { TaskState } from '../../store/task-state.ts';
import type { Chores } from './chores.ts';
import type { Composer } from './composer.ts';
import { AWAITED, KEY, keyOf, MAIL, NOTHING, type Post } from './keys.ts';
import type { TablePlan } from './table-plan.ts';

export interface Output {
  /** A null value is a tombstone. */
  write(key: Bytes, value: Span | null, headers: Headers | undefined, timeMs: number): void;
  reject(key: Bytes, reason: string, timeMs: number): void;
  /** A rejected row, of the base table or of the lookup's, has been corrected or deleted. */
  clear(key: Bytes, timeMs: number, lookup?: string): void;
  isFull(): boolean;
}

/** For each lookup, the value that a row looks up, if it looks one up. */
type Values = readonly (Bytes | undefined)[];

interface Row {
  readonly base: Bytes;
  readonly isInOutput: boolean;
  /** Whether it has a dead letter that is still to be cleared. */
  readonly isRejected: boolean;
  readonly values: Values;
  /**
   * While the row waits for an answer, its output stays as it was, so the watermark must stay below every change that
   * the output lacks. `sinceMs` is the earliest of those. `values` are those that the output was made from, and they
   * are still followed, since a change to one of them is also such a change.
   */
  readonly waiting?: { readonly sinceMs: number; readonly values: Values };
}

function encodeValues(values: Values): Bytes {
  let encoded = '';
  for (const value of values) encoded += value === undefined ? '\0' : `=${value}\0`;
  return encoded;
}

/** The first field is the row's flag, and the time since which it has waited. */
function encodeRow({ base, isInOutput, isRejected, values, waiting }: Row): Bytes {
  const wait = waiting ? `${waiting.sinceMs}\0${encodeValues(waiting.values)}` : '\0';
  return (isInOutput ? '1' : isRejected ? '2' : '0') + wait + encodeValues(values) + base;
}

function decodeRow(encoded: Bytes, lookups: number): Row {
  let at = encoded.indexOf('\0') + 1;
  const takeValues = (): Values => {
    const values: (Bytes | undefined)[] = [];
    for (let end = 0; values.length < lookups; at = end + 1) {
      end = encoded.indexOf('\0', at);
      values.push(end === at ? undefined : encoded.slice(at + 1, end));
    }
    return values;
  };
  const waiting = at > 2 ? { sinceMs: Number(encoded.slice(1, at - 1)), values: takeValues() } : undefined;
  const values = takeValues();
  return { base: encoded.slice(at), isInOutput: encoded[0] === '1', isRejected: encoded[0] === '2', values, waiting };
}

function follows(row: Row | undefined, lookup: number, value: Bytes): boolean {
  return row?.values[lookup] === value || row?.waiting?.values[lookup] === value;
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
    const before = stored === undefined ? undefined : decodeRow(stored, this.plan.lookups.length);
    if (base !== before?.base) this.write(key, base, before, stored, timeMs);
  }

  /** Writes the row again, if there is one, since something that it looks up has changed. */
  refresh(key: Bytes, timeMs: number): void {
    const stored = this.state.get(KEY.row + key);
    const before = stored === undefined ? undefined : decodeRow(stored, this.plan.lookups.length);
    if (before) this.write(key, before.base, before, stored, timeMs);
  }

  takeAnswer(lookup: number, value: Bytes, found: Bytes, timeMs: number): void {
    const key = keyOf(KEY.answer, lookup, value);
    const { global } = this.plan.lookups[lookup]!.lookup;
    const known = this.state.get(key) ?? (global ? NOTHING : undefined);
    // With no entry, we have stopped following the value.
    if (known === undefined || known === found) return;
    this.state.set(key, global && found === NOTHING ? undefined : found);
    const causeMs = known[0] === AWAITED ? Math.min(timeMs, Number(known.slice(1))) : timeMs;
    if (this.state.get(keyOf(KEY.askerCount, lookup, value))) this.chores.add(keyOf(KEY.asker, lookup, value), causeMs);
  }

  /** One slice of the rows that look a value up. Returns the key of the last, unless there are no more. */
  async refreshAskers(name: Bytes, after: Bytes | undefined, timeMs: number): Promise<Bytes | undefined> {
    const { entries, isAll } = await this.state.range(`${name}\0`, after, tuning.tableJoinRowsPerSlice);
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
    changeMs: number,
  ): void {
    const { out, composer } = this;
    const { lookups } = this.plan;
    const timeMs = Math.min(changeMs, before?.waiting?.sinceMs ?? changeMs);
    const none: Values = lookups.map(() => undefined);
    const values = [...none];
    const find = (lookup: number, value: Bytes | undefined): Bytes | undefined => {
      if (value === undefined) return NOTHING;
      if (!lookups[lookup]!.isAtHome) {
        values[lookup] = value;
        if (!follows(before, lookup, value)) this.count(key, lookup, value, 1, timeMs);
      }
      return this.find(lookup, value, timeMs);
    };
    const row = base === undefined ? 'left-out' : composer.compose(base, find);
    // The row may already show an earlier change whose chore is still due, and a join that reads it must learn of that.
    const shownMs = Math.min(timeMs, this.chores.pendingMs);
    if (row instanceof Span) out.write(key, row, composer.headers, shownMs);
    else if (row !== 'waiting' && before?.isInOutput) out.write(key, null, undefined, shownMs);
    if (row instanceof Unreadable) out.reject(key, row.reason, timeMs);
    else if (row !== 'waiting' && before?.isRejected) out.clear(key, timeMs);
    const isRejected = row === 'waiting' ? (before?.isRejected ?? false) : row instanceof Unreadable;
    const isInOutput = row === 'waiting' ? (before?.isInOutput ?? false) : row instanceof Span;
    const waiting =
      row === 'waiting' ? { sinceMs: timeMs, values: (before?.waiting ?? before)?.values ?? none } : undefined;
    const after = base === undefined ? undefined : { base, isInOutput, isRejected, values, waiting };
    if (before) this.release(key, before, after, timeMs);
    const encoded = after && encodeRow(after);
    if (encoded !== stored) this.state.set(KEY.row + key, encoded);
  }

  /** Stops following the values that a row has left. */
  private release(key: Bytes, before: Row, after: Row | undefined, timeMs: number): void {
    for (const [lookup, value] of before.values.entries()) {
      const shown = before.waiting?.values[lookup];
      if (value !== undefined && !follows(after, lookup, value)) this.count(key, lookup, value, -1, timeMs);
      if (shown !== undefined && shown !== value && !follows(after, lookup, shown))
        this.count(key, lookup, shown, -1, timeMs);
    }
  }

  private count(key: Bytes, lookup: number, value: Bytes, step: 1 | -1, timeMs: number): void {
    const { state } = this;
    const countKey = keyOf(KEY.askerCount, lookup, value);
    const before = Number(state.getCached(countKey) ?? 0);
    if (!this.plan.lookups[lookup]!.lookup.global && before + Math.min(0, step) === 0) {
      state.set(keyOf(KEY.answer, lookup, value), step > 0 ? AWAITED + timeMs : undefined);
      this.tell(step > 0 ? MAIL.follow : MAIL.unfollow, lookup, value, timeMs);
    }
    state.set(countKey, before + step > 0 ? String(before + step) : undefined);
    state.set(keyOf(KEY.asker, lookup, `${value}\0${key}`), step > 0 ? '' : undefined);
  }

  private find(lookup: number, value: Bytes, timeMs: number): Bytes | undefined {
    if (this.plan.lookups[lookup]!.isAtHome) return this.state.get(keyOf(KEY.found, lookup, value)) ?? NOTHING;
    const key = keyOf(KEY.answer, lookup, value);
    const found = this.state.getCached(key) ?? NOTHING;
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
      out.taskOf(value, this.plan.lookups[lookup]!.spread),
      keyOf(letter, lookup, value),
      String(task),
      timeMs,
    );
  }
}

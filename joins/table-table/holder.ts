// A task as a holder: the one task that keeps the rows which a looked-up value finds. A home is a task with base rows.
// It follows the values that they look up, and the holder sends it each change as mail, which is a record from one task
// to another. A group of rows that share a value is read again in a chore, which is a stored background task.

import { ByteWriter } from '../../base/bytes.ts';
import { RECORD_BYTES_MAX } from '../../log/record-batch-builder.ts';
import type { Bytes } from '../../schema/keys/byte-string.ts';
import { PRESENT } from '../../sql/columns.ts';
import type { TaskState } from '../../store/task-state.ts';
import type { Chores } from './chores.ts';
import { TOO_LARGE } from './composer.ts';
import type { Home } from './home.ts';
import { KEY, keyOf, lookupIn, MAIL, NOTHING, type Post, TRUNCATED, WHOLE } from './keys.ts';
import type { TablePlan } from './table-plan.ts';

/** Where a row stands among those that share a value. */
export interface Place {
  readonly value: Bytes;
  readonly sortKey: Bytes;
}

const FOUND_BYTES_MAX = RECORD_BYTES_MAX - 2 ** 16;
/** The stored place of a row that has a dead letter. It has the form of a place with an empty name. */
const REJECTED = '0:';
const ONE_ROW = String.fromCharCode(PRESENT);

export class Holder {
  constructor(
    private readonly task: number,
    private readonly plan: TablePlan,
    private readonly state: TaskState,
    private readonly chores: Chores,
    private readonly home: Home,
    private readonly post: Post & { readonly homes: number },
  ) {}

  /** For a lookup by key. Undefined deletes. */
  change(lookup: number, key: Bytes, row: Bytes | undefined, timeMs: number): void {
    this.hold(lookup, key, row === undefined ? NOTHING : WHOLE + ONE_ROW + row, timeMs);
  }

  /**
   * For a lookup by other columns: the row goes to the holder of their value, and leaves that of the value before.
   * Returns whether the row had been rejected, and no longer is.
   */
  regroup(lookup: number, key: Bytes, place: Place | 'rejected' | undefined, row: Bytes, timeMs: number): boolean {
    const { state, post, task } = this;
    const placeKey = keyOf(KEY.place, lookup, key);
    const name = typeof place === 'object' ? `${place.value}\0${place.sortKey}${key}` : undefined;
    const before = state.get(placeKey);
    const after = place === 'rejected' ? REJECTED : name && `${name.length}:${name}${row}`;
    if (before === after) return false;
    state.set(placeKey, after);
    const start = (before?.indexOf(':') ?? 0) + 1;
    const oldName = before?.slice(start, start + Number(before.slice(0, start - 1)));
    const send = (member: Bytes, content: Bytes | undefined): void => {
      const holder = post.taskOf(member.slice(0, member.indexOf('\0')), this.plan.lookups[lookup]!.spread);
      post.send(task, holder, keyOf(MAIL.member, lookup, member), content, timeMs);
    };
    if (oldName && oldName !== name) send(oldName, undefined);
    if (name !== undefined) send(name, row);
    return before === REJECTED;
  }

  takeMember(lookup: number, name: Bytes, row: Bytes | undefined, timeMs: number): void {
    this.state.set(keyOf(KEY.member, lookup, name), row);
    this.chores.add(keyOf(KEY.member, lookup, name.slice(0, name.indexOf('\0'))), timeMs);
  }

  /** Reads a group's first rows, however many it has. */
  async gather(name: Bytes, timeMs: number): Promise<undefined> {
    const lookup = lookupIn(name);
    const { many } = this.plan.lookups[lookup]!.lookup;
    const limit = many?.limit ?? 1;
    const { entries, isAll } = await this.state.range(`${name}\0`, undefined, limit + 1);
    const rows = entries.slice(0, limit).map(([, row]) => row);
    const content = many
      ? `${new ByteWriter(8).varint(rows.length).text('latin1')}${rows.join('')}\0`
      : ONE_ROW + rows[0];
    const isTooLarge = content.length > FOUND_BYTES_MAX || (!isAll && entries.length <= limit);
    const found =
      rows.length === 0 ? NOTHING : isTooLarge ? TOO_LARGE : (entries.length > limit ? TRUNCATED : WHOLE) + content;
    this.hold(lookup, name.slice(2), found, timeMs);
    return undefined;
  }

  setFollowing(lookup: number, value: Bytes, home: string, isFollowing: boolean, timeMs: number): void {
    const { state } = this;
    const key = keyOf(KEY.followers, lookup, value);
    const others = (state.get(key)?.split(',') ?? []).filter((other) => other !== home);
    state.set(key, (isFollowing ? [...others, home] : others).join() || undefined);
    const found = state.get(keyOf(KEY.found, lookup, value)) ?? NOTHING;
    if (isFollowing) this.post.send(this.task, Number(home), keyOf(MAIL.answer, lookup, value), found, timeMs);
  }

  private hold(lookup: number, value: Bytes, found: Bytes, timeMs: number): void {
    const { state, post } = this;
    const key = keyOf(KEY.found, lookup, value);
    const step = this.plan.lookups[lookup]!;
    if (found === (state.get(key) ?? NOTHING)) return;
    state.set(key, found === NOTHING ? undefined : found);
    if (step.isAtHome) this.home.refresh(value, timeMs);
    else {
      const homes = step.lookup.global
        ? Array(post.homes).keys()
        : (state.get(keyOf(KEY.followers, lookup, value))?.split(',') ?? []);
      for (const home of homes) post.send(this.task, Number(home), keyOf(MAIL.answer, lookup, value), found, timeMs);
    }
  }
}

// The keys of a task's state and of mail, which is the records that tasks send one another. A base row's home is the
// task of its partition, an asker is a base row that looks a value up, and a chore is a stored background task. A key
// is one of these letters, a lookup's number, and the rest. Keys and values of Postgres never hold a NUL, so that can
// separate them.

import type { Bytes } from '../../schema/keys/byte-string.ts';

export const KEY = {
  /** At home, which is the task of a base row's partition: the row, by its key. */
  row: 'r',
  /**
   * At home: for a value and a row's key, that the row looks the value up. The letter sorts before that of `member`, so
   * the askers' chores are done before the members' chores, which add to them.
   */
  asker: 'b',
  /** At home: how many rows look the value up. */
  askerCount: 'n',
  /** At home: a copy of what the value finds, or since when that has been awaited. */
  answer: 'a',
  /** At the value's own task: what it finds, and the homes that follow it. */
  found: 'f',
  followers: 's',
  /** At the task of a looked-up row: its place in a group. At the value's task: the group's rows, in order. */
  place: 'p',
  member: 'm',
  chore: 'j',
} as const;

export const MAIL = { follow: 'F', unfollow: 'U', answer: 'A', member: 'M' } as const;

export function keyOf(letter: string, lookup: number, rest: Bytes): Bytes {
  return letter + String.fromCharCode(0x30 + lookup) + rest;
}

export function lookupIn(key: Bytes): number {
  return key.charCodeAt(1) - 0x30;
}

/** What a value finds starts with one of these, and goes on with the Avro bytes that the joined row gets. */
export const WHOLE = '=';
export const TRUNCATED = '+';
export const NOTHING = '-';
/** It stands in for an answer that has not come yet, and is followed by the time of the change that asked. */
export const AWAITED = '?';

/** How a task reaches the others, and the output. A time is that of the change which is the cause. */
export interface Post {
  taskOf(value: Bytes, spread: number): number;
  send(from: number, to: number, key: Bytes, value: Bytes | undefined, timeMs: number): void;
}

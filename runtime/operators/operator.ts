// What an aggregate and steps each bring to the tasks that they run on. Nothing behind this awaits or reads a clock.
import type { Span } from '../../base/bytes.ts';
import type { Bytes } from '../../schema/keys/byte-string.ts';
import { Unreadable } from '../../schema/registry.ts';
import type { EventReader } from '../event-reader.ts';
import type { TableTask } from '../lookups/table-task.ts';
import type { Task } from './task.ts';

export type Event = Pick<EventReader, 'body' | 'headers' | 'timeMs'>;

/** The text of an event's `by`, and those fields as an Avro record. */
export interface Group {
  readonly key: Bytes;
  readonly record: Span;
}

export const LATE = new Unreadable('it is late: its window has closed');

export interface Operator {
  /** Whether a key's events must come in the order of their partition. */
  readonly needsOrder: boolean;
  /** How long past its time a timer waits. */
  readonly graceMs: number;
  /** About how much `flush` would write. */
  readonly heldBytes: number;
  /** Why the event cannot be taken, if the event alone tells. */
  refusal?(event: Event): Unreadable | undefined;
  /** The table that an event or a timer of this time must wait for. */
  awaited?(timeMs: number): TableTask | undefined;
  /** The time up to which the timers of the event's group go before it, where that can be known. */
  timersBefore?(event: Event): number | undefined;
  /** Returns false if some are left for another round. */
  fireGroup?(task: Task, group: Bytes, untilMs: number): boolean;
  /** Has its whole effect, or none and says why. `key` is the record's own. */
  take(task: Task, group: Group, event: Event, key: Span | null): Unreadable | undefined;
  /** Carries out a timer. Event time has reached `untilMs`. */
  fire(task: Task, dueMs: number, name: Bytes, untilMs: number): void;
  /** Puts what it holds into the tasks' states and the outputs. */
  flush(nowMs: number): void;
}

// The windows of one task that a transaction has touched. Each is read from the state once, and written back once.

import assert from 'node:assert/strict';
import type { Task } from '../runtime/operators/task.ts';
import type { Bytes } from '../schema/keys/byte-string.ts';
import type { Json } from '../schema/to-json.ts';
import type { Accumulator } from './accumulator.ts';
import type { Measure } from './measures.ts';

const WINDOW_PREFIX = 'w';
/** About what the heap needs for a window, besides its content. */
const WINDOW_BYTES = 500;

/** A window's name is its start and its group's key. */
export const nameOf = (startMs: number, group: Bytes): Bytes => `${startMs} ${group}`;

export function parseName(name: Bytes): { startMs: number; group: Bytes } {
  const space = name.indexOf(' ');
  return { startMs: Number(name.slice(0, space)), group: name.slice(space + 1) };
}

export interface Window {
  /** The fields of `by`, as Avro. */
  by: Bytes;
  endMs: number;
  readonly accumulators: readonly Accumulator[];
  isClosed: boolean;
  /** How many events it has taken in this transaction. */
  events: number;
}

type Saved = [by: Bytes, endMs: number, ...accumulators: Json[]];

export class Windows {
  /** A null stands for a window that has been removed, and whose row must be deleted. */
  private readonly touched = new Map<Bytes, Window | null>();

  constructor(
    private readonly task: Task,
    private readonly measures: readonly Measure[],
    /** It is called with the approximate size of each window that is newly touched. */
    private readonly onTouch: (sizeBytes: number) => void,
  ) {}

  find(name: Bytes): Window | undefined {
    const known = this.touched.get(name);
    if (known !== undefined) return known ?? undefined;
    const saved = this.task.read<Saved>(WINDOW_PREFIX + name);
    if (!saved) return undefined;
    const [by, endMs, ...states] = saved;
    assert(states.length === this.measures.length, 'a stored window does not have one state for each measure');
    const window = this.create(name, by, endMs);
    for (const [at, accumulator] of window.accumulators.entries()) accumulator.merge(states[at] as never);
    this.onTouch(this.task.readBytes);
    return window;
  }

  create(name: Bytes, by: Bytes, endMs: number): Window {
    const window = { by, endMs, accumulators: this.measures.map(({ start }) => start()), isClosed: false, events: 0 };
    this.touched.set(name, window);
    this.onTouch(WINDOW_BYTES + 3 * name.length + 100 * this.measures.length);
    return window;
  }

  remove(name: Bytes): void {
    this.touched.set(name, null);
    this.onTouch(2 * name.length);
  }

  flush(emit: (name: Bytes, window: Window | null) => void): void {
    for (const [name, window] of this.touched) {
      // A closed window lives on only as its row in the output.
      const isKept = window !== null && !window.isClosed;
      const saved = isKept ? [window.by, window.endMs, ...window.accumulators.map((one) => one.save())] : undefined;
      this.task.write(WINDOW_PREFIX + name, saved);
      emit(name, window);
    }
    this.touched.clear();
  }
}

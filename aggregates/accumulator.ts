import type { ByteWriter } from '../base/bytes.ts';
import type { Event } from '../runtime/operators/operator.ts';
import type { Json } from '../schema/to-json.ts';
import type { Value } from '../sql/values.ts';

/** Aggregate functions skip nulls, so an accumulator never gets one. */
export type Present = NonNullable<Value>;

/** One aggregate function's state, for one window of one group. Its size is bounded. */
export interface Accumulator {
  add(value: Present, event: Event): void;
  /** Whether adding this double would turn a finite result into an infinity, which is an error in Postgres. */
  wouldOverflow?(value: Present): boolean;
  /**
   * Adds what another accumulator of the same function has saved. This loads a window, and also merges two sessions.
   */
  merge(saved: never): void;
  save(): Json;
  /** Appends the result, as Avro. */
  write(out: ByteWriter): void;
}

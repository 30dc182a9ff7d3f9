import type { ByteWriter } from '../base/bytes.ts';
import type { Event } from '../runtime/operators/operator.ts';
import type { Json } from '../schema/to-json.ts';
import type { Value } from '../sql/values.ts';

export type Present = NonNullable<Value>;

/** One function's result so far, for one window of one group. Its size has a bound. */
export interface Accumulator {
  add(value: Present, event: Event): void;
  /** Takes in what another of its kind has saved. That is how it is loaded, and how two sessions become one. */
  merge(saved: never): void;
  save(): Json;
  /** Appends the result, as Avro. */
  write(out: ByteWriter): void;
}

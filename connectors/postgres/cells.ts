import { Span } from '../../base/bytes.ts';

export const NULL_CELL = -1;
/** Postgres leaves out a large value that an update did not change. */
export const UNCHANGED_CELL = -2;
const COLUMNS_MAX = 1600;

/** Where the text of each column of one row lies in a buffer. It is reused from row to row. */
export class Cells {
  /** Only its buffer counts. */
  readonly text = new Span();
  /** An offset, or one of the two marks above. */
  readonly starts = new Int32Array(COLUMNS_MAX);
  readonly ends = new Int32Array(COLUMNS_MAX);
  hasUnchanged = false;
}

import { isUtf8 } from 'node:buffer';
import { ByteWriter, Span } from '../../base/bytes.ts';

export const NULL_CELL = -1;
/** Postgres leaves out a large value that an update did not change. */
export const UNCHANGED_CELL = -2;
const COLUMNS_MAX = 1600;

/** Where the text of each column of one row lies in a buffer. It is reused from row to row. */
export class Cells {
  /** Only its `buffer` is used, and the offsets below point into that. */
  readonly text = new Span();
  /** Each is an offset, `NULL_CELL` or `UNCHANGED_CELL`. */
  readonly starts: Int32Array;
  readonly ends: Int32Array;
  count = 0;
  hasUnchanged = false;

  constructor(countMax = COLUMNS_MAX) {
    this.starts = new Int32Array(countMax);
    this.ends = new Int32Array(countMax);
  }

  /** Gives null for a column that is null, unchanged or missing. */
  textAt(column: number): string | null {
    const start = this.starts[column] ?? NULL_CELL;
    return start < 0 ? null : this.text.buffer.toString('utf8', start, this.ends[column]);
  }

  /** As `textAt`, but it loses nothing of bytes that are not UTF-8, which a SQL_ASCII database can hold. */
  rawAt(column: number): string | { base64: string } | null {
    const start = this.starts[column] ?? NULL_CELL;
    if (start < 0) return null;
    const bytes = this.text.buffer.subarray(start, this.ends[column]);
    return isUtf8(bytes) ? bytes.toString() : { base64: bytes.toString('base64') };
  }

  /** Makes a copy that shares no memory with the stream. */
  detach(): Cells {
    const copy = new Cells(this.count);
    const text = new ByteWriter();
    for (let column = 0; column < this.count; column++) {
      const start = this.starts[column]!;
      copy.starts[column] = start < 0 ? start : text.end;
      if (start >= 0) copy.ends[column] = text.range(this.text, start, this.ends[column]!).end;
    }
    copy.text.buffer = text.buffer;
    return copy;
  }
}

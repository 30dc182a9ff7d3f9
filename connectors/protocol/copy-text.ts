// COPY's text format: a line a row, tabs between columns, \N for null, and backslash escapes.
import { Cells, NULL_CELL } from './cells.ts';
import { garbled } from './garbled.ts';

const TAB = 0x09;
const NEWLINE = 0x0a;
const BACKSLASH = 0x5c;
const UPPER_N = 0x4e;

const ROW = 'a row of a snapshot';

/** Maps the byte after a backslash to the byte that the two stand for, or to zero if Postgres has no such escape. */
const UNESCAPED = new Uint8Array(256);
for (const [letter, byte] of Object.entries({ b: 8, t: 9, n: 10, v: 11, f: 12, r: 13, '\\': BACKSLASH })) {
  UNESCAPED[letter.charCodeAt(0)] = byte;
}

/** Splits the output of COPY into rows, and undoes the escapes in place. */
export class CopyParser {
  private readonly cells = new Cells();
  private unfinished: Buffer[] = [];

  /** Every row must have this many columns, or as many as the first. */
  constructor(private columnCount?: number) {}

  /** A chunk may end anywhere. `cells` is valid only during the call of `onRow`. */
  push(chunk: Buffer, onRow: (cells: Cells) => void): void {
    const end = chunk.lastIndexOf(NEWLINE) + 1;
    if (end > 0) {
      const lines = Buffer.concat([...this.unfinished, chunk.subarray(0, end)]);
      this.unfinished = [];
      this.cells.text.buffer = lines;
      for (let at = 0; at < lines.length; ) {
        at = this.readRow(lines, at);
        onRow(this.cells);
      }
    }
    this.unfinished.push(Buffer.from(chunk.subarray(end)));
  }

  /** Call it after the last chunk. */
  end(): void {
    if (this.unfinished.some(({ length }) => length > 0)) throw garbled(ROW);
  }

  /** Returns where the next row starts. */
  private readRow(lines: Buffer, from: number): number {
    const { starts, ends } = this.cells;
    for (let column = 0, at = from; column < starts.length; column++) {
      starts[column] = at;
      let byte = lines[at]!;
      while (byte !== TAB && byte !== NEWLINE && byte !== BACKSLASH) byte = lines[++at]!;
      let to = at;
      if (byte === BACKSLASH && at === starts[column] && lines[at + 1] === UPPER_N) {
        starts[column] = NULL_CELL;
        at += 2;
        byte = lines[at]!;
        if (byte !== TAB && byte !== NEWLINE) break;
      }
      for (; byte !== TAB && byte !== NEWLINE; byte = lines[++at]!) {
        if (byte === BACKSLASH) byte = UNESCAPED[lines[++at]!]!;
        if (byte === 0) throw garbled(ROW);
        lines[to++] = byte;
      }
      ends[column] = to;
      at++;
      if (byte === TAB) continue;
      this.columnCount ??= column + 1;
      if (column + 1 === this.columnCount) return at;
      break;
    }
    throw garbled(ROW);
  }
}

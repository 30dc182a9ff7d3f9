// COPY's text format: a line a row, tabs between columns, \N for null, and backslash escapes.
import { Cells, NULL_CELL } from './cells.ts';

const TAB = 0x09;
const NEWLINE = 0x0a;
const BACKSLASH = 0x5c;
const UPPER_N = 0x4e;

const UNESCAPED = Uint8Array.from({ length: 256 }, (_, byte) => byte);
for (const [letter, byte] of Object.entries({ b: 8, t: 9, n: 10, v: 11, f: 12, r: 13 })) {
  UNESCAPED[letter.charCodeAt(0)] = byte;
}

/** Splits chunks into rows, in place. */
export class CopyParser {
  private readonly cells = new Cells();
  private unfinished: Buffer[] = [];

  push(chunk: Buffer, onRow: (cells: Cells) => void): void {
    const end = chunk.lastIndexOf(NEWLINE) + 1;
    if (end > 0) {
      const lines = Buffer.concat([...this.unfinished, chunk.subarray(0, end)]);
      this.unfinished = [];
      this.cells.text.buffer = lines;
      for (let at = 0; at < lines.length; onRow(this.cells)) at = this.readRow(lines, at);
    }
    this.unfinished.push(Buffer.from(chunk.subarray(end)));
  }

  private readRow(lines: Buffer, from: number): number {
    const { starts, ends } = this.cells;
    for (let column = 0, at = from; ; column++) {
      starts[column] = at;
      let byte = lines[at]!;
      while (byte !== TAB && byte !== NEWLINE && byte !== BACKSLASH) byte = lines[++at]!;
      let to = at;
      for (; byte !== TAB && byte !== NEWLINE; byte = lines[++at]!) {
        if (byte === BACKSLASH && lines[at + 1] === UPPER_N) starts[column] = NULL_CELL;
        lines[to++] = byte === BACKSLASH ? UNESCAPED[lines[++at]!]! : byte;
      }
      ends[column] = to;
      at++;
      if (byte === NEWLINE) return at;
    }
  }
}

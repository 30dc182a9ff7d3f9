import { EVENT_BYTES_MAX } from '../schema/frame.ts';
import { BadEntry, decodeText, type Entry, NEWLINE, NOT_UTF8, parseOr, type Splitter, tooLong } from './entries.ts';

const TOO_LONG = tooLong('line', 'Put each event on a line of its own.');
const NOT_JSON = new BadEntry(
  'the line is not valid JSON',
  'Write one whole JSON object on each line, with no comma after it.',
);

/** Reads one JSON event from each line. A blank line is skipped, but counts in the line numbers. */
export class JsonLines implements Splitter {
  isLost = false;
  private unfinished: Buffer = Buffer.alloc(0);
  private line = 1;

  *push(chunk: Buffer | undefined): Iterable<Entry> {
    const bytes = Buffer.concat([this.unfinished, chunk ?? Buffer.of(NEWLINE)]);
    let start = 0;
    for (let end = bytes.indexOf(NEWLINE); end >= 0; end = bytes.indexOf(NEWLINE, start)) {
      const line = this.line++;
      const text = decodeText(bytes.subarray(start, end));
      if (end - start > EVENT_BYTES_MAX) yield { line, event: TOO_LONG };
      else if (text === undefined) yield { line, event: NOT_UTF8 };
      else if (text.trim() !== '') yield { line, event: parseOr(text, NOT_JSON) };
      start = end + 1;
    }
    this.unfinished = bytes.subarray(start);
    this.isLost = this.unfinished.length > EVENT_BYTES_MAX;
    if (this.isLost) yield { line: this.line, event: TOO_LONG };
  }
}

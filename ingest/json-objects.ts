import { EVENT_BYTES_MAX } from '../schema/frame.ts';
import { BadEntry, decodeText, type Entry, NEWLINE, NOT_UTF8, parseOr, type Splitter, tooLong } from './entries.ts';

const QUOTE = '"'.charCodeAt(0);
const BACKSLASH = '\\'.charCodeAt(0);
const COMMA = ','.charCodeAt(0);
const SPACE = ' '.charCodeAt(0);
const OPEN = '{'.charCodeAt(0);
const CLOSE = '}'.charCodeAt(0);
const OPEN_ARRAY = '['.charCodeAt(0);
const CLOSE_ARRAY = ']'.charCodeAt(0);

const TOO_LONG = tooLong('event', 'Make it smaller, or close its braces and quotes.');
const NOT_JSON = new BadEntry('the event is not valid JSON', 'Correct it.');
const NOT_OBJECT = new BadEntry(
  'a JSON object was expected here',
  'Give objects, alone or in one array. If this is CSV, say so.',
);
const CUT_SHORT = new BadEntry('the JSON ends too soon', 'Close its brackets, braces and quotes.');

/** Where the object that starts here ends, or -1 if it goes on past the bytes. */
function endOfObject(bytes: Buffer, start: number): number {
  let depth = 0;
  let isInString = false;
  for (let at = start; at < bytes.length; at++) {
    const byte = bytes[at];
    if (byte === QUOTE) isInString = !isInString;
    else if (isInString) {
      if (byte === BACKSLASH) at++;
    } else if (byte === OPEN) depth++;
    else if (byte === CLOSE && --depth === 0) return at + 1;
  }
  return -1;
}

/** Finds objects that lie in an array or spread over lines, and holds one at a time. */
export class JsonObjects implements Splitter {
  isLost = false;
  private unfinished: Buffer = Buffer.alloc(0);
  private line = 1;
  /** The number of the next object, while within an array. */
  private item: number | undefined;

  *push(chunk: Buffer | undefined): Iterable<Entry> {
    if (!chunk) {
      if (this.unfinished.length > 0 || this.item) yield this.lose(CUT_SHORT);
      return;
    }
    const bytes = Buffer.concat([this.unfinished, chunk]);
    let start = this.skipToObject(bytes, 0);
    while (start < bytes.length) {
      if (bytes[start] !== OPEN) return yield this.lose(NOT_OBJECT);
      const end = endOfObject(bytes, start);
      if ((end < 0 ? bytes.length : end) - start > EVENT_BYTES_MAX) return yield this.lose(TOO_LONG);
      if (end < 0) break;
      const text = decodeText(bytes.subarray(start, end));
      yield { line: this.line, item: this.item, event: text === undefined ? NOT_UTF8 : parseOr(text, NOT_JSON) };
      for (; start < end; start++) if (bytes[start] === NEWLINE) this.line++;
      if (this.item) this.item++;
      start = this.skipToObject(bytes, end);
    }
    this.unfinished = bytes.subarray(start);
  }

  private skipToObject(bytes: Buffer, from: number): number {
    let at = from;
    for (; at < bytes.length; at++) {
      const byte = bytes[at]!;
      if (byte === NEWLINE) this.line++;
      else if (byte === OPEN_ARRAY && !this.item) this.item = 1;
      else if (byte === CLOSE_ARRAY && this.item) this.item = undefined;
      else if (byte > SPACE && byte !== COMMA) break;
    }
    return at;
  }

  /** Reports an error after which the next object cannot be found. */
  private lose(event: BadEntry): Entry {
    this.isLost = true;
    return { line: this.line, item: this.item, event };
  }
}

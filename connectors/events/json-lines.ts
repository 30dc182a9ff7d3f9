import { EvertError } from '../../base/errors.ts';
import { parseJsonExactly } from '../../schema/from-json.ts';
import { EVENT_BYTES_MAX } from './event-encoder.ts';

const NEWLINE = 0x0a;

/** Splits chunks of JSON Lines into values. Blank lines count as lines, and hold nothing. */
export class JsonLines {
  private readonly decoder = new TextDecoder('utf-8', { fatal: true });
  private unfinished: Buffer = Buffer.alloc(0);
  private line = 1;

  constructor(private readonly name: string) {}

  /** The line that is being read. */
  place = (): string => `${this.name}:${this.line}`;

  /** With no chunk, the input has ended. */
  push(chunk: Buffer | undefined, onValue: (value: unknown) => void): void {
    const bytes = Buffer.concat([this.unfinished, chunk ?? Buffer.of(NEWLINE)]);
    let start = 0;
    for (let end = bytes.indexOf(NEWLINE); end >= 0; end = bytes.indexOf(NEWLINE, start)) {
      const text = this.decode(this.bounded(bytes.subarray(start, end)));
      if (text.trim() !== '') onValue(this.parse(text));
      start = end + 1;
      this.line++;
    }
    this.unfinished = this.bounded(bytes.subarray(start));
  }

  private bounded(line: Buffer): Buffer {
    if (line.length <= EVENT_BYTES_MAX) return line;
    throw this.error(`the line is longer than ${EVENT_BYTES_MAX} bytes`, 'Put each event on a line of its own.');
  }

  private decode(line: Buffer): string {
    try {
      return this.decoder.decode(line);
    } catch {
      throw this.error('the line is not UTF-8', 'Save the file as UTF-8.');
    }
  }

  private parse(text: string): unknown {
    try {
      return parseJsonExactly(text);
    } catch {
      // The parser's own message quotes the event.
      throw this.error(
        'the line is not valid JSON',
        'Write one whole JSON object on each line, with no comma after it.',
      );
    }
  }

  private error(problem: string, fix: string): EvertError {
    return new EvertError('BAD_INPUT', `${this.place()}: ${problem}`, fix);
  }
}

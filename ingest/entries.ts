// What the readers of each format of events have in common.
import { EvertError } from '../base/errors.ts';
import { EVENT_BYTES_MAX } from '../schema/frame.ts';
import { parseJsonExactly } from '../schema/from-json.ts';

/** Stands for an event that could not be read. It never holds the event's text. */
export class BadEntry {
  constructor(
    readonly problem: string,
    readonly fix: string,
  ) {}

  at(place: string): EvertError {
    return new EvertError('BAD_INPUT', `${place}: ${this.problem}`, this.fix);
  }
}

export interface Entry {
  /** The line on which the event starts, counted from 1. */
  readonly line: number;
  /** The event's number within a JSON array, since a whole array may be on one line. */
  readonly item?: number;
  /** This is the parsed JSON, or a `BadEntry`. */
  readonly event: unknown;
}

/** Splits the chunks of an input into events. */
export interface Splitter {
  /** Whether an error has hidden where the next event starts, so that reading must end. */
  readonly isLost: boolean;
  /** With no chunk, the input has ended. */
  push(chunk: Buffer | undefined): Iterable<Entry> | Promise<Iterable<Entry>>;
}

export const NEWLINE = 0x0a;
export const NOT_UTF8 = new BadEntry('the line is not UTF-8', 'Save the file as UTF-8.');
const decoder = new TextDecoder('utf-8', { fatal: true });

export function tooLong(what: string, fix: string): BadEntry {
  return new BadEntry(`the ${what} is longer than ${EVENT_BYTES_MAX} bytes`, fix);
}

export function decodeText(bytes: Buffer): string | undefined {
  try {
    return decoder.decode(bytes);
  } catch {
    return undefined;
  }
}

/** Returns `otherwise` for bad JSON. The parser's error is dropped, because its message would quote the event. */
export function parseOr(text: string, otherwise: unknown): unknown {
  try {
    return parseJsonExactly(text);
  } catch {
    return otherwise;
  }
}

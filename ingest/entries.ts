// What the readers of each format of events have in common.
import { isUtf8 } from 'node:buffer';
import { EvertError } from '../base/errors.ts';
import type { StreamConfig } from '../config/config.ts';
import { EVENT_BYTES_MAX } from '../schema/frame.ts';
import { parseJsonExactly } from '../schema/from-json.ts';
import { repeatedKey } from './repeated-keys.ts';

/** What a stream's config says about how to read its events. */
export type EventRules = Pick<StreamConfig, 'schema' | 'locale' | 'unknownFields'>;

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
  /** The line on which the event starts, counted from 1. It is 0 in an Avro file, which has no lines. */
  readonly line: number;
  /** The event's number within an Avro file or a JSON array, since a whole array may be on one line. */
  readonly item?: number;
  /** This is the parsed JSON, a `Span` of Avro in the stream's schema, or a `BadEntry`. */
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

export function tooLong(what: string, fix: string): BadEntry {
  return new BadEntry(`the ${what} is longer than ${EVENT_BYTES_MAX} bytes`, fix);
}

/** Gives undefined unless the bytes are UTF-8. It drops a BOM, which files that were joined have on later lines too. */
export function decodeText(bytes: Buffer): string | undefined {
  const text = bytes.toString();
  if (text.includes('\ufffd') && !isUtf8(bytes)) return undefined;
  return text.startsWith('\ufeff') ? text.slice(1) : text;
}

/**
 * Returns `otherwise` for bad JSON, and a `BadEntry` for an object with a key twice.
 * The parser's error is dropped, because its message would quote the event.
 */
export function parseOr(text: string, otherwise: unknown): unknown {
  try {
    const json = parseJsonExactly(text);
    const key = repeatedKey(text, json);
    return key === undefined ? json : new BadEntry(`the event has "${key.slice(0, 100)}" twice`, 'Keep one of them.');
  } catch {
    return otherwise;
  }
}

import { readInt64, Span } from '../base/bytes.ts';
import {
  ARRIVAL_TIME_FLAG,
  BASE_OFFSET_AT,
  BASE_TIME_AT,
  damaged,
  HEADER_BYTES,
  hasFlag,
  inflate,
  MAX_TIME_AT,
} from './batch-format.ts';
import { type Headers, HeaderWriter } from './headers.ts';
import type { Fetched } from './log.ts';
import { murmur2 } from './partitioner.ts';

type Records = Pick<Fetched, 'topic' | 'partition' | 'offset' | 'batches'>;

const hashes = new Int32Array(64);

/** Walks the records of a fetch with no object per record: its fields describe the current one until `next`. */
export class RecordCursor {
  offset = -1;
  timeMs = 0;
  /** Whether `timeMs` is the log's clock at arrival, not the writer's. */
  stampedOnArrival = false;
  key: Span | null = null;
  value: Span | null = null;
  /** Of the writer's class, so that the code which copies headers sees one shape. */
  readonly headers: Headers = new HeaderWriter(0);
  /** The whole record, as it lies in its batch. */
  readonly raw = new Span();

  private readonly rest = new Span();
  private readonly ahead = new Span();
  private readonly keySpan = new Span();
  private readonly valueSpan = new Span();
  private batchIndex = 0;
  private baseOffset = 0;
  private baseTimeMs = 0;

  constructor(readonly source: Records) {}

  next(): boolean {
    do {
      while (this.rest.length === 0) if (!this.openBatch()) return false;
      this.readRecord();
    } while (this.offset < this.source.offset);
    return true;
  }

  /** Makes `next` give the current record again. */
  putBack(): void {
    this.rest.start = this.raw.start;
  }

  /** Hashes the keys of the records that follow in the batch, without moving on. Good until the next call. */
  hashKeysAhead(): Int32Array {
    const { buffer, start, end } = this.rest;
    const { ahead } = this;
    let count = 0;
    for (let next = start; count < hashes.length && next < end; count++) {
      const length = ahead.point(buffer, next, end).takeVarint();
      next = ahead.start + Math.max(0, length);
      let at = ahead.start + 1;
      for (let varints = 2; varints > 0; ) if (!(buffer[at++]! & 0x80)) varints--; // The time and the offset.
      const keyLength = ahead.point(buffer, at, end).takeVarint();
      hashes[count] = murmur2(ahead.point(buffer, ahead.start, Math.min(end, ahead.start + keyLength)));
    }
    return count === hashes.length ? hashes : hashes.subarray(0, count);
  }

  /** Where the current record is, for messages. */
  place(): string {
    return `offset ${this.offset} of ${this.source.topic}, partition ${this.source.partition}`;
  }

  private openBatch(): boolean {
    const stored = this.source.batches[this.batchIndex];
    if (!stored) return false;
    this.batchIndex++;
    const batch = inflate(stored, this.source);
    this.stampedOnArrival = hasFlag(batch, ARRIVAL_TIME_FLAG);
    this.baseOffset = readInt64(batch, BASE_OFFSET_AT);
    this.baseTimeMs = readInt64(batch, this.stampedOnArrival ? MAX_TIME_AT : BASE_TIME_AT);
    this.rest.point(batch, HEADER_BYTES, batch.length);
    return true;
  }

  private readRecord(): void {
    const { rest } = this;
    const start = rest.start;
    const length = rest.takeVarint();
    const end = rest.start + length;
    rest.start++; // A record's attributes are unused.
    const timeDeltaMs = rest.takeVarint();
    this.timeMs = this.stampedOnArrival ? this.baseTimeMs : this.baseTimeMs + timeDeltaMs;
    this.offset = this.baseOffset + rest.takeVarint();
    this.key = this.takeSized(this.keySpan);
    this.value = this.takeSized(this.valueSpan);
    this.headers.count = rest.takeVarint();
    if (!(rest.start <= end && end <= rest.end)) throw damaged(rest.buffer, this.source, 'a record overruns it');
    this.headers.point(rest.buffer, rest.start, end);
    this.raw.point(rest.buffer, start, end);
    rest.start = end;
  }

  private takeSized(into: Span): Span | null {
    const { rest } = this;
    const length = rest.takeVarint();
    if (length < 0) return null;
    rest.start += length;
    return into.point(rest.buffer, rest.start - length, rest.start);
  }
}

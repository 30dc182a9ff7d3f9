// The building blocks of Kafka's requests and replies.
import { ByteWriter, readInt64 } from '../../base/bytes.ts';
import type { Partition } from '../log.ts';
import type { RawRequest } from './connection.ts';

export const BROKER_TIMEOUT_MS = 10_000;

/** It wraps a ByteWriter: one more subclass would slow the methods that the hot loops share with it. */
export class RequestWriter {
  private out = new ByteWriter();
  private readonly before: Buffer[] = [];

  byte(value: number): this {
    this.out.byte(value);
    return this;
  }

  int16(value: number): this {
    this.out.int16(value);
    return this;
  }

  int32(value: number): this {
    this.out.int32(value);
    return this;
  }

  int64(value: number): this {
    this.out.int64(value);
    return this;
  }

  utf8(text: string): this {
    this.out.utf8(text);
    return this;
  }

  string(text: string | null): this {
    return text === null ? this.int16(-1) : this.int16(Buffer.byteLength(text)).utf8(text);
  }

  /** The content is not copied. */
  bytes(content: Buffer): this {
    this.before.push(this.out.int32(content.length).view(), content);
    this.out = new ByteWriter();
    return this;
  }

  pieces(): Buffer[] {
    return [...this.before, this.out.view()];
  }

  array<Item>(items: readonly Item[], write: (item: Item) => void): this {
    this.int32(items.length);
    for (const item of items) write(item);
    return this;
  }

  byTopic<Item extends Partition>(items: readonly Item[], write: (item: Item) => void): this {
    return this.array([...groupBy(items, (item) => item.topic)], ([topic, ofTopic]) => {
      this.string(topic).array(ofTopic, (item) => {
        this.int32(item.partition);
        write(item);
      });
    });
  }
}

export class ReplyReader {
  private at = 0;

  constructor(private readonly payload: Buffer) {}

  skip(size: number): number {
    this.at += size;
    return this.at - size;
  }

  int16(): number {
    return this.payload.readInt16BE(this.skip(2));
  }

  int32(): number {
    return this.payload.readInt32BE(this.skip(4));
  }

  int64(): number {
    return readInt64(this.payload, this.skip(8));
  }

  bytes(length: number): Buffer {
    return this.payload.subarray(this.skip(Math.max(0, length)), this.at);
  }

  string(): string {
    return this.bytes(this.int16()).toString();
  }

  array<Item>(read: () => Item): Item[] {
    const items: Item[] = [];
    for (let left = this.int32(); left > 0; left--) items.push(read());
    return items;
  }

  byTopic<Item>(read: () => Item): (Item & Partition)[] {
    return this.array(() => {
      const topic = this.string();
      return this.array(() => ({ topic, partition: this.int32(), ...read() }));
    }).flat();
  }
}

export function groupBy<Item>(items: Iterable<Item>, keyOf: (item: Item) => string): Map<string, Item[]> {
  const groups = new Map<string, Item[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

/** A request whose reply starts with the time for which the client is throttled. */
export function request<Reply>(
  [apiName, apiKey, apiVersion]: readonly [name: string, key: number, version: number],
  body: RequestWriter,
  readReply: (from: ReplyReader) => Reply,
): RawRequest<Reply> {
  const read = (payload: Buffer) => {
    const from = new ReplyReader(payload);
    const throttleMs = from.int32();
    return { reply: readReply(from), throttleMs };
  };
  return { apiName, apiKey, apiVersion, body: body.pieces(), read };
}

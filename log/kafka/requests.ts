// The requests that Evert writes itself: the two that carry batches, and those that kafkajs has in no usable form.
import { ByteWriter, readInt64 } from '../../base/bytes.ts';
import { type Batch, FETCH_BYTES_MAX, type Partition, type Position } from '../log.ts';
import type { RawRequest } from './connection.ts';

const BROKER_TIMEOUT_MS = 10_000;
const ALL_REPLICAS = -1;
const READ_COMMITTED = 1;
const TOPIC_RESOURCE = 2;

class RequestWriter extends ByteWriter {
  string(text: string | null): this {
    return text === null ? this.int16(-1) : this.int16(Buffer.byteLength(text)).utf8(text);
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

class ReplyReader {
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

export interface Produced extends Partition {
  readonly errorCode: number;
  readonly baseOffset: number;
}

/** Takes at most one batch for each partition. */
export function produceRequest(transactionalId: string | null, batches: readonly Batch[]): RawRequest<Produced[]> {
  const body = new RequestWriter(batches.reduce((size, { bytes }) => size + bytes.length + 300, 1024));
  body.string(transactionalId).int16(ALL_REPLICAS).int32(BROKER_TIMEOUT_MS);
  body.byTopic(batches, ({ bytes }) => body.int32(bytes.length).range(bytes, 0, bytes.length));
  const read = (payload: Buffer) => {
    const from = new ReplyReader(payload);
    const reply = from.byTopic(() => {
      const result = { errorCode: from.int16(), baseOffset: from.int64() };
      from.skip(16); // The arrival time and the partition's start.
      return result;
    });
    return { reply, throttleMs: from.int32() };
  };
  return { apiName: 'Produce', apiKey: 0, apiVersion: 7, body: body.view(), read };
}

export interface AbortedTransaction {
  readonly producerId: number;
  readonly firstOffset: number;
}

export interface FetchedPartition extends Partition {
  readonly errorCode: number;
  readonly stableOffset: number;
  readonly aborted: readonly AbortedTransaction[];
  readonly records: Buffer;
}

export function fetchRequest(
  positions: readonly Position[],
  waitMs: number,
  partitionBytesMax: number,
): RawRequest<FetchedPartition[]> {
  const body = new RequestWriter();
  body.int32(-1).int32(waitMs).int32(1).int32(FETCH_BYTES_MAX).byte(READ_COMMITTED);
  body.int32(0).int32(-1); // No fetch session.
  body.byTopic(positions, ({ offset }) => body.int32(-1).int64(offset).int64(-1).int32(partitionBytesMax));
  body.int32(0).string(''); // No forgotten topics, and no rack.
  const read = (payload: Buffer) => {
    const from = new ReplyReader(payload);
    const throttleMs = from.int32();
    from.skip(6); // The error and the id of the fetch session.
    const reply = from.byTopic(() => {
      const errorCode = from.int16();
      from.skip(8); // The high watermark.
      const stableOffset = from.int64();
      from.skip(8); // The partition's start.
      const aborted = from.array(() => ({ producerId: from.int64(), firstOffset: from.int64() }));
      from.skip(4); // The preferred replica.
      return { errorCode, stableOffset, aborted, records: from.bytes(from.int32()) };
    });
    return { reply, throttleMs };
  };
  return { apiName: 'Fetch', apiKey: 1, apiVersion: 11, body: body.view(), read };
}

export type TopicConfig = Readonly<Record<string, string | number>>;

export interface Outcome {
  readonly errorCode: number;
  readonly message: string;
}

/** Version 4 is the first that leaves the replication factor to the broker. */
export function createTopicRequest(topic: string, partitions: number, config: TopicConfig): RawRequest<Outcome> {
  const body = new RequestWriter().int32(1).string(topic).int32(partitions).int16(-1).int32(0);
  body.array(Object.entries(config), ([name, value]) => body.string(name).string(String(value)));
  body.int32(BROKER_TIMEOUT_MS).byte(0);
  const read = (payload: Buffer) => {
    const from = new ReplyReader(payload);
    const throttleMs = from.int32();
    from.skip(4);
    from.string();
    return { reply: { errorCode: from.int16(), message: from.string() }, throttleMs };
  };
  return { apiName: 'CreateTopics', apiKey: 19, apiVersion: 4, body: body.view(), read };
}

/** Changes only the named settings; kafkajs's request would reset all the others. */
export function alterTopicRequest(topic: string, config: TopicConfig): RawRequest<Outcome> {
  const body = new RequestWriter().int32(1).byte(TOPIC_RESOURCE).string(topic);
  body.array(Object.entries(config), ([name, value]) => body.string(name).byte(0).string(String(value)));
  body.byte(0);
  const read = (payload: Buffer) => {
    const from = new ReplyReader(payload);
    const throttleMs = from.int32();
    from.skip(4);
    return { reply: { errorCode: from.int16(), message: from.string() }, throttleMs };
  };
  return { apiName: 'IncrementalAlterConfigs', apiKey: 44, apiVersion: 0, body: body.view(), read };
}

export interface Brokers {
  readonly brokers: readonly { readonly nodeId: number; readonly address: string }[];
  readonly controllerId: number;
}

/** Metadata of no topic; for an empty list, kafkajs would ask for every topic of the cluster. */
export function brokersRequest(): RawRequest<Brokers> {
  const read = (payload: Buffer) => {
    const from = new ReplyReader(payload);
    const throttleMs = from.int32();
    const brokers = from.array(() => {
      const broker = { nodeId: from.int32(), address: `${from.string()}:${from.int32()}` };
      from.string(); // The rack.
      return broker;
    });
    from.string(); // The cluster's id.
    return { reply: { brokers, controllerId: from.int32() }, throttleMs };
  };
  return { apiName: 'Metadata', apiKey: 3, apiVersion: 6, body: new RequestWriter().int32(0).byte(0).view(), read };
}

// The requests of Kafka's classic group protocol. kafkajs's lack static members, and offsets that name a generation.
import { tuning } from '../../base/tuning.ts';
import type { Position } from '../log.ts';
import type { Producer, RawRequest } from './connection.ts';
import { groupBy, ReplyReader, RequestWriter, request } from './wire.ts';

/** With this type Kafka's own tools show the group's members and lag. */
const PROTOCOL_TYPE = 'consumer';
const PROTOCOL = 'evert-1';

export interface GroupMember {
  readonly groupId: string;
  /** Chosen by us, and the same after a restart. */
  readonly instanceId: string;
  /** Given by the coordinator. Empty until it has. */
  readonly memberId: string;
  readonly generation: number;
}

export interface Joined extends Pick<GroupMember, 'memberId' | 'generation'> {
  readonly errorCode: number;
  /** Only the leader is told of them. */
  readonly members: readonly { readonly memberId: string; readonly instanceId: string; readonly metadata: Buffer }[];
}

export function joinRequest({ groupId, memberId, instanceId }: GroupMember, metadata: Buffer): RawRequest<Joined> {
  const body = new RequestWriter().string(groupId).int32(tuning.groupSessionMs).int32(tuning.groupSessionMs);
  body.string(memberId).string(instanceId).string(PROTOCOL_TYPE).int32(1).string(PROTOCOL).bytes(metadata);
  return request(['JoinGroup', 11, 5], body, (from) => {
    const [errorCode, generation] = [from.int16(), from.int32()];
    from.string(); // The protocol.
    from.string(); // The leader.
    const ownId = from.string();
    const members = from.array(() => ({
      memberId: from.string(),
      instanceId: from.string(),
      metadata: from.bytes(from.int32()),
    }));
    return { errorCode, generation, memberId: ownId, members };
  });
}

function fromMember({ groupId, generation, memberId, instanceId }: GroupMember): RequestWriter {
  return new RequestWriter().string(groupId).int32(generation).string(memberId).string(instanceId);
}

export function syncRequest(
  member: GroupMember,
  assignments: readonly (readonly [memberId: string, assignment: Buffer])[],
): RawRequest<{ errorCode: number; assignment: Buffer }> {
  const body = fromMember(member);
  body.array(assignments, ([memberId, assignment]) => body.string(memberId).bytes(assignment));
  return request(['SyncGroup', 14, 3], body, (from) => ({
    errorCode: from.int16(),
    assignment: from.bytes(from.int32()),
  }));
}

export function heartbeatRequest(member: GroupMember): RawRequest<{ errorCode: number }> {
  return request(['Heartbeat', 12, 3], fromMember(member), (from) => ({ errorCode: from.int16() }));
}

export function leaveRequest({ groupId, memberId, instanceId }: GroupMember): RawRequest<{ errorCode: number }> {
  const body = new RequestWriter().string(groupId).int32(1).string(memberId).string(instanceId);
  return request(['LeaveGroup', 13, 3], body, (from) => ({ errorCode: from.int16() }));
}

/** A flexible version counts in unsigned varints, one too high, and ends each part with a list of tags. */
export class FlexibleWriter extends RequestWriter {
  count(count: number): this {
    let rest = count + 1;
    for (; rest > 0x7f; rest >>= 7) this.byte((rest & 0x7f) | 0x80);
    return this.byte(rest);
  }

  override string(text: string): this {
    return this.count(Buffer.byteLength(text)).utf8(text);
  }

  override array<Item>(items: readonly Item[], write: (item: Item) => void): this {
    this.count(items.length);
    for (const item of items) {
      write(item);
      this.byte(0);
    }
    return this;
  }
}

function readCount(from: ReplyReader): number {
  let count = -1;
  for (let shift = 0, byte = 0x80; byte & 0x80; shift += 7) {
    byte = from.bytes(1)[0]!;
    count += (byte & 0x7f) << shift;
  }
  return count;
}

/** Version 3 is the first that the coordinator refuses from a member of an older generation. */
export function commitOffsetsRequest(
  member: GroupMember,
  producer: Producer,
  consumed: readonly Position[],
): RawRequest<number> {
  const body = new FlexibleWriter().byte(0).string(producer.transactionalId).string(member.groupId);
  body.int64(Number(producer.producerId)).int16(producer.producerEpoch);
  body.int32(member.generation).string(member.memberId).string(member.instanceId);
  body.array([...groupBy(consumed, ({ topic }) => topic)], ([topic, positions]) => {
    body
      .string(topic)
      .array(positions, ({ partition, offset }) => body.int32(partition).int64(offset).int32(-1).string(''));
  });
  const read = (payload: Buffer) => {
    const from = new ReplyReader(payload.subarray(1));
    const throttleMs = from.int32();
    let errorCode = 0;
    for (let topics = readCount(from); topics > 0; topics--, from.skip(1)) {
      from.skip(readCount(from));
      for (let partitions = readCount(from); partitions > 0; partitions--, from.skip(1)) {
        from.skip(4);
        errorCode = from.int16() || errorCode;
      }
    }
    return { reply: errorCode, throttleMs };
  };
  return { apiName: 'TxnOffsetCommit', apiKey: 28, apiVersion: 3, body: body.byte(0).pieces(), read };
}

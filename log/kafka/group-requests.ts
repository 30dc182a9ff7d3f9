// The requests of Kafka's classic group protocol. kafkajs's own lack static membership, and fencing by generation.
import { tuning } from '../../base/tuning.ts';
import type { Position } from '../log.ts';
import type { Producer, RawRequest } from './connection.ts';
import { FlexibleWriter, RequestWriter, request } from './wire.ts';

/** With this type Kafka's own tools show the group's members and lag. */
const PROTOCOL_TYPE = 'consumer';
const PROTOCOL = 'evert-1';

export interface GroupMember {
  readonly groupId: string;
  /** Kafka's `group.instance.id`. Evert chooses it, and it is the same after a restart. */
  readonly instanceId: string;
  /** The coordinator gives this id at the first join. Until then it is empty. */
  readonly memberId: string;
  readonly generation: number;
}

export interface Joined extends Pick<GroupMember, 'memberId' | 'generation'> {
  readonly errorCode: number;
  /** The list is empty for every member but the leader. */
  readonly members: readonly { readonly memberId: string; readonly instanceId: string; readonly metadata: Buffer }[];
}

export function joinRequest({ groupId, memberId, instanceId }: GroupMember, metadata: Buffer): RawRequest<Joined> {
  const body = new RequestWriter().string(groupId).int32(tuning.groupSessionMs).int32(tuning.groupSessionMs);
  body.string(memberId).string(instanceId).string(PROTOCOL_TYPE).int32(1).string(PROTOCOL).bytes(metadata);
  return request(['JoinGroup', 11, 5], body, (from) => {
    const errorCode = from.int16();
    const generation = from.int32();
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

/** Version 3 is the first that the coordinator refuses from a member of an older generation. */
export function commitOffsetsRequest(
  member: GroupMember,
  producer: Producer,
  consumed: readonly Position[],
): RawRequest<{ errorCode: number }> {
  const body = new FlexibleWriter().string(producer.transactionalId).string(member.groupId);
  body.int64(Number(producer.producerId)).int16(producer.producerEpoch);
  body.int32(member.generation).string(member.memberId).string(member.instanceId);
  // Each offset goes with no leader epoch and no metadata.
  body.byTopic(consumed, ({ offset }) => body.int64(offset).int32(-1).string('')).noTags();
  return request(['TxnOffsetCommit', 28, 3], body, (from) => {
    const results = from.byTopic(() => ({ errorCode: from.int16() }));
    return results.findLast(({ errorCode }) => errorCode !== 0) ?? { errorCode: 0 };
  });
}

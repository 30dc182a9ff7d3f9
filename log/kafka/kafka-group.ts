import { randomUUID } from 'node:crypto';
import kafkajs from 'kafkajs';
import { EvertError } from '../../base/errors.ts';
import { MINUTE_MS, pause } from '../../base/time.ts';
import { assignTasks } from '../assignment.ts';
import { type Assignment, MEMBER_HEARTBEAT_MS, type Subscription, taskCountOf } from '../group-protocol.ts';
import type { Epoch, Group } from '../log.ts';
import { type Cluster, CODE, throwIfFailed } from './cluster.ts';
import type { RawRequest } from './connection.ts';
import { Coordinator } from './coordinator.ts';
import * as requests from './group-requests.ts';
import { KafkaWriter, type Membership } from './writer.ts';

const { MemberMetadata, MemberAssignment } = kafkajs.AssignerProtocol;
const MEMBER_UNKNOWN: readonly number[] = [CODE.unknownMember, CODE.fencedInstance];
const EPOCH_OVER: readonly number[] = [...MEMBER_UNKNOWN, CODE.illegalGeneration, CODE.rebalancing];
const LEAVE_FOR_MS = 1000;

function jsonBytes(value: unknown): Buffer {
  return Buffer.from(JSON.stringify(value));
}

/** The leader's work. */
function assign(members: requests.Joined['members']): [memberId: string, assignment: Buffer][] {
  const subscriptionOf = (metadata: Buffer): Subscription =>
    JSON.parse(MemberMetadata.decode(metadata)!.userData.toString());
  const subscriptions = new Map(members.map(({ instanceId, metadata }) => [instanceId, subscriptionOf(metadata)]));
  const assignments = assignTasks(subscriptions);
  return members.map(({ memberId, instanceId }) => {
    const share = assignments.get(instanceId)!;
    const topics = Object.entries(subscriptions.get(instanceId)!.topics);
    const assignment = Object.fromEntries(
      topics.map(([topic, count]) => [topic, share.active.filter((task) => task < count)]),
    );
    return [memberId, MemberAssignment.encode({ version: 0, assignment, userData: jsonBytes(share) })];
  });
}

/** A consumer group with static members. It places the tasks, and its generation fences a worker that has lost them. */
export class KafkaGroup implements Group {
  private readonly cluster: Cluster;
  private readonly coordinator: Coordinator;
  private member: requests.GroupMember;
  private heartbeats = new AbortController();

  constructor(
    private readonly newCluster: () => Cluster,
    groupId: string,
    instanceId: string,
  ) {
    this.cluster = newCluster();
    this.coordinator = new Coordinator(this.cluster, 'group', groupId);
    this.member = { groupId, instanceId, memberId: '', generation: -1 };
  }

  async next(subscription: Subscription): Promise<Epoch> {
    this.heartbeats.abort();
    for (const deadlineMs = Date.now() + 2 * MINUTE_MS; Date.now() < deadlineMs; ) {
      const share = await this.join(subscription);
      // After a restart a member is given its old share, which may not know of new partitions.
      if (!share || share.taskCount < taskCountOf(subscription)) continue;
      const ending = new AbortController();
      this.heartbeats = new AbortController();
      void this.sendHeartbeats(this.member, this.heartbeats.signal, ending);
      return { ...share, ending: ending.signal, writer: await this.openWriter(this.member) };
    }
    const fix = 'Look for a worker that keeps restarting, or for two with the same host name and data folder.';
    throw new EvertError('LOG_UNREACHABLE', `group ${this.member.groupId} does not settle`, fix);
  }

  async leave(): Promise<void> {
    this.heartbeats.abort();
    // If this fails, the session runs out instead.
    const leaving = this.send('leave', requests.leaveRequest(this.member)).catch(() => undefined);
    const timeout = new AbortController();
    await Promise.race([leaving, pause(LEAVE_FOR_MS, timeout.signal)]);
    timeout.abort();
    this.cluster.close();
  }

  private async join(subscription: Subscription): Promise<Assignment | undefined> {
    // The coordinator deals again only for metadata that it has not seen.
    const userData = jsonBytes({ ...subscription, nonce: randomUUID() });
    const metadata = MemberMetadata.encode({ version: 0, topics: Object.keys(subscription.topics), userData });
    const { errorCode, memberId, generation, members } = await this.send(
      'join',
      requests.joinRequest(this.member, metadata),
    );
    if (MEMBER_UNKNOWN.includes(errorCode)) this.member = { ...this.member, memberId: '' };
    if (errorCode !== 0) return undefined;
    this.member = { ...this.member, memberId, generation };
    const synced = await this.send(
      'sync',
      requests.syncRequest(this.member, members.length > 0 ? assign(members) : []),
    );
    if (synced.errorCode !== 0 || synced.assignment.length === 0) return undefined;
    return JSON.parse(MemberAssignment.decode(synced.assignment)!.userData.toString());
  }

  /** Goes on after the term is asked to end, so that the member is not dropped while it winds up. */
  private async sendHeartbeats(
    member: requests.GroupMember,
    signal: AbortSignal,
    ending: AbortController,
  ): Promise<void> {
    for (await pause(MEMBER_HEARTBEAT_MS, signal); !signal.aborted; await pause(MEMBER_HEARTBEAT_MS, signal)) {
      const reply = await this.send('beat', requests.heartbeatRequest(member)).catch(() => undefined);
      if (reply?.errorCode !== 0) ending.abort();
      if (!reply) return;
    }
  }

  /** Throws for any error but those that end a term. */
  private send<Reply extends { errorCode: number }>(what: string, request: RawRequest<Reply>): Promise<Reply> {
    return this.coordinator.ask(what, async (connection) => {
      const reply = await connection.send(request);
      if (!EPOCH_OVER.includes(reply.errorCode)) throwIfFailed(reply.errorCode, 'the group');
      return reply;
    });
  }

  private openWriter(member: requests.GroupMember): Promise<KafkaWriter> {
    const cluster = this.newCluster();
    const coordinator = new Coordinator(cluster, 'group', member.groupId);
    const commitOffsets: Membership['commitOffsets'] = (producer, consumed) =>
      coordinator.ask('commit offsets', async (connection) => {
        throwIfFailed(await connection.send(requests.commitOffsetsRequest(member, producer, consumed)), 'the group');
      });
    return KafkaWriter.open(cluster, member.instanceId, { groupId: member.groupId, commitOffsets });
  }
}

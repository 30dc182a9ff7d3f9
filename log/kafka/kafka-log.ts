import { DAY_MS, FOREVER_MS, MINUTE_MS } from '../../base/time.ts';
import { BATCH_BYTES_MAX, seal } from '../batch-format.ts';
import type { Batch, Log, PartitionRange, Reader, TopicSettings, Writer } from '../log.ts';
import { assertPartitions, positionsOf } from '../offsets.ts';
import { Cluster, CODE, codeOf, throwIfFailed } from './cluster.ts';
import type { Connection, KafkaOptions } from './connection.ts';
import { produce } from './produce.ts';
import { KafkaReader } from './reader.ts';
import { alterTopicRequest, brokersRequest, createTopicRequest, type TopicConfig } from './requests.ts';
import { KafkaWriter } from './writer.ts';

const FIRST_CONTACT_MS = 2000;
const EARLIEST = -2;
const LATEST = -1;
const READ_UNCOMMITTED = 0;

function cleanupConfig({ cleanup }: TopicSettings): TopicConfig {
  if (cleanup.kind === 'delete') {
    return { 'cleanup.policy': 'delete', 'retention.ms': cleanup.retentionMs >= FOREVER_MS ? -1 : cleanup.retentionMs };
  }
  return {
    'cleanup.policy': 'compact',
    'min.compaction.lag.ms': cleanup.lagMs,
    'delete.retention.ms': cleanup.tombstoneMs,
  };
}

function creationConfig(settings: TopicSettings): TopicConfig {
  const { cleanup, stamp } = settings;
  return {
    ...cleanupConfig(settings),
    'message.timestamp.type': stamp === 'arrival' ? 'LogAppendTime' : 'CreateTime',
    'max.message.bytes': BATCH_BYTES_MAX,
    // The broker never compacts the segment that it is writing, so segments must end about as often as history does.
    ...(cleanup.kind === 'compact' && { 'segment.ms': Math.min(DAY_MS, Math.max(cleanup.lagMs, 10 * MINUTE_MS)) }),
  };
}

export class KafkaLog implements Log {
  private readonly clusters = new Set<Cluster>();
  private readonly shared: Cluster;
  private closed = false;

  private constructor(private readonly options: KafkaOptions) {
    this.shared = this.newCluster();
  }

  /** Fails soon when no broker answers: at the start that is more often a wrong address than an outage. */
  static async open(options: KafkaOptions): Promise<KafkaLog> {
    const log = new KafkaLog(options);
    try {
      const greet = () => log.shared.askAny((connection) => connection.call(async () => undefined));
      await log.shared.retrying('reach a broker', greet, FIRST_CONTACT_MS);
      return log;
    } catch (error) {
      log.close();
      throw error;
    }
  }

  async ensureTopic(topic: string, settings: TopicSettings): Promise<void> {
    await this.shared.retrying(`set up topic ${topic}`, async () => {
      const controller = await this.controller();
      let outcome = await controller.send(createTopicRequest(topic, settings.partitions, creationConfig(settings)));
      if (outcome.errorCode === CODE.topicExists) {
        assertPartitions(topic, (await this.shared.lookUp(topic)).length, settings.partitions);
        outcome = await controller.send(alterTopicRequest(topic, cleanupConfig(settings)));
      }
      throwIfFailed(outcome.errorCode, outcome.message);
    });
    // Brokers learn of a new topic a moment after the controller.
    await this.shared.retrying(`set up topic ${topic}`, async () => {
      await this.offsetsAt(topic, (await this.shared.lookUp(topic)).length, LATEST);
    });
  }

  ranges(topic: string): Promise<PartitionRange[] | undefined> {
    return this.shared.retrying(`list the offsets of ${topic}`, async () => {
      const leaders = await this.shared.lookUp(topic).catch((error: unknown) => {
        if (codeOf(error) !== CODE.unknownTopic) throw error;
      });
      if (!leaders) return undefined;
      const starts = await this.offsetsAt(topic, leaders.length, EARLIEST);
      const ends = await this.offsetsAt(topic, leaders.length, LATEST);
      return starts.map((start, partition) => ({ start, end: ends[partition]! }));
    });
  }

  reader(): Reader {
    return new KafkaReader(this.newCluster(), (topic) => this.ranges(topic));
  }

  writer(id: string): Promise<Writer> {
    return KafkaWriter.open(this.newCluster(), id);
  }

  async append(batch: Batch): Promise<void> {
    seal(batch.bytes);
    await produce(this.shared, null, [batch]);
  }

  trim(topic: string, offsets: readonly number[]): Promise<void> {
    return this.shared.retrying(`trim ${topic}`, async () => {
      for (const [address, positions] of await this.shared.byLeader(positionsOf(topic, offsets))) {
        const partitions = positions.map(({ partition, offset }) => ({ partition, offset: String(offset) }));
        await this.shared.to(address).call((broker) => broker.deleteRecords({ topics: [{ topic, partitions }] }));
      }
    });
  }

  async maintain(): Promise<void> {
    // The brokers compact and expire by themselves.
  }

  close(): void {
    this.closed = true;
    for (const cluster of this.clusters) cluster.close();
  }

  private newCluster(): Cluster {
    const cluster: Cluster = new Cluster(this.options, () => this.clusters.delete(cluster));
    this.clusters.add(cluster);
    if (this.closed) cluster.close();
    return cluster;
  }

  private controller(): Promise<Connection> {
    return this.shared.askAny(async (connection) => {
      const { brokers, controllerId } = await connection.send(brokersRequest());
      const controller = brokers.find(({ nodeId }) => nodeId === controllerId);
      return controller ? this.shared.to(controller.address) : connection;
    });
  }

  private async offsetsAt(topic: string, count: number, timestamp: number): Promise<number[]> {
    const offsets: number[] = Array(count).fill(0);
    for (const [address, positions] of await this.shared.byLeader(positionsOf(topic, offsets))) {
      const topics = [{ topic, partitions: positions.map(({ partition }) => ({ partition, timestamp })) }];
      const { responses } = await this.shared
        .to(address)
        .call((broker) => broker.listOffsets({ topics, isolationLevel: READ_UNCOMMITTED }));
      for (const { partition, offset } of responses[0]!.partitions) offsets[partition] = Number(offset);
    }
    return offsets;
  }
}

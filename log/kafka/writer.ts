import assert from 'node:assert/strict';
import { EvertError, hasCode } from '../../base/errors.ts';
import { SECOND_MS } from '../../base/time.ts';
import * as format from '../batch-format.ts';
import type { Batch, ClosingBatch, Partition, Position, Writer } from '../log.ts';
import { type Cluster, throwIfFailed } from './cluster.ts';
import type { Producer } from './connection.ts';
import { Coordinator } from './coordinator.ts';
import { nextEpochRequest } from './epoch-request.ts';
import { produce } from './produce.ts';
import { groupBy } from './wire.ts';

const TRANSACTION_TIMEOUT_MS = 30 * SECOND_MS;

/** Makes a transaction depend on its writer's membership of a group. */
export interface Membership {
  readonly groupId: string;
  /** Throws if the group has rebalanced since this member joined. */
  commitOffsets(producer: Producer, consumed: readonly Position[]): Promise<void>;
}

export class KafkaWriter implements Writer {
  private readonly sequences = new Map<string, number>();
  private isOutcomeUnknown = false;

  private constructor(
    private readonly cluster: Cluster,
    private readonly coordinator: Coordinator,
    private producer: Producer,
    private readonly membership: Membership | undefined,
  ) {}

  static async open(cluster: Cluster, transactionalId: string, membership?: Membership): Promise<KafkaWriter> {
    const coordinator = new Coordinator(cluster, 'transaction', transactionalId);
    try {
      const { producerId, producerEpoch } = await coordinator.call('start a writer', (broker) =>
        broker.initProducerId({ transactionalId, transactionTimeout: TRANSACTION_TIMEOUT_MS }),
      );
      return new KafkaWriter(cluster, coordinator, { transactionalId, producerId, producerEpoch }, membership);
    } catch (error) {
      cluster.close();
      throw error;
    }
  }

  async commit(batches: readonly Batch[], closing?: ClosingBatch): Promise<void> {
    if (this.isOutcomeUnknown)
      throw new EvertError('FENCED', 'an earlier commit of this writer failed', 'Open a new writer.');
    const partitions: Partition[] = closing ? [...batches, closing] : [...batches];
    if (partitions.length === 0) return;
    this.isOutcomeUnknown = true;
    if (this.cluster.hasResentRequest) await this.bumpEpoch();
    const topics = [...groupBy(partitions, ({ topic }) => topic)].map(([topic, ofTopic]) => ({
      topic,
      partitions: [...new Set(ofTopic.map(({ partition }) => partition))],
    }));
    await this.coordinator.call('begin a transaction', (broker) =>
      broker.addPartitionsToTxn({ ...this.producer, topics }),
    );
    try {
      await this.writeContents(batches, closing);
    } catch (error) {
      // An open transaction would block every reader, and among them the worker that the group is waiting for.
      if (!hasCode(error, 'LOG_UNREACHABLE')) await this.end(false).catch(() => undefined);
      throw error;
    }
    await this.end(true);
    this.isOutcomeUnknown = false;
  }

  close(): void {
    this.cluster.close();
  }

  /**
   * Within one epoch a broker cannot tell transactions apart, so a stray end of the last would commit half of the next.
   */
  private async bumpEpoch(): Promise<void> {
    this.cluster.hasResentRequest = false;
    this.producer = await this.coordinator.ask('begin a transaction', async (connection) => {
      const { errorCode, producer } = await connection.send(nextEpochRequest(this.producer, TRANSACTION_TIMEOUT_MS));
      throwIfFailed(errorCode, 'a new epoch');
      return producer;
    });
    this.sequences.clear();
  }

  private async writeContents(batches: readonly Batch[], closing?: ClosingBatch): Promise<void> {
    const ends = await this.send(batches);
    if (closing) await this.send([{ topic: closing.topic, partition: closing.partition, bytes: closing.build(ends) }]);
    const { membership, producer } = this;
    // The offsets go after the closing batch. If the group accepts them, the batch is in its partition before any
    // successor starts, so a successor that reads that partition to its end waits for this transaction.
    if (membership) {
      assert(closing?.consumed, 'the commit of a member of a group must say what it has consumed');
      const { groupId } = membership;
      await this.coordinator.call('commit offsets', (broker) => broker.addOffsetsToTxn({ ...producer, groupId }));
      await membership.commitOffsets(producer, closing.consumed());
    }
  }

  private async end(transactionResult: boolean): Promise<void> {
    await this.coordinator.call(transactionResult ? 'commit' : 'abort', (broker) =>
      broker.endTxn({ ...this.producer, transactionResult }),
    );
  }

  private send(batches: readonly Batch[]): Promise<Position[]> {
    const { compression } = this.cluster.options;
    const deflated = batches.map((batch) => ({ ...batch, bytes: format.deflate(batch.bytes, compression) }));
    for (const batch of deflated) this.addProducerFields(batch);
    return produce(this.cluster, this.producer.transactionalId, deflated);
  }

  private addProducerFields({ topic, partition, bytes }: Batch): void {
    const key = `${topic}/${partition}`;
    const sequence = this.sequences.get(key) ?? 0;
    // Past 2^31 - 1, Kafka carries the excess over; it does not start from 0.
    this.sequences.set(key, (sequence + format.offsetSpan(bytes)) % 2 ** 31);
    format.setFlag(bytes, format.TRANSACTIONAL_FLAG);
    bytes.writeBigInt64BE(BigInt(this.producer.producerId), format.PRODUCER_ID_AT);
    bytes.writeInt16BE(this.producer.producerEpoch, format.PRODUCER_EPOCH_AT);
    bytes.writeInt32BE(sequence, format.SEQUENCE_AT);
    format.seal(bytes);
  }
}

import { EvertError } from '../../base/errors.ts';
import * as format from '../batch-format.ts';
import type { Batch, Closing, Partition, Writer } from '../log.ts';
import { type Cluster, CODE, codeOf } from './cluster.ts';
import type { BrokerCalls, Producer } from './connection.ts';
import { produce } from './produce.ts';
import { groupBy } from './requests.ts';

/** The longest that a killed writer's open transaction holds up readers, if no successor settles it. */
const TRANSACTION_TIMEOUT_MS = 30_000;
const TRANSACTION_COORDINATOR = 1;

class Coordinator {
  private address: string | undefined;

  constructor(
    private readonly cluster: Cluster,
    private readonly transactionalId: string,
  ) {}

  /** Every request to the coordinator is safe to repeat, so a lost reply is asked for again. */
  ask<Reply>(what: string, request: (broker: BrokerCalls) => Promise<Reply>): Promise<Reply> {
    return this.cluster.retrying(what, async () => {
      this.address ??= await this.find();
      try {
        return await this.cluster.to(this.address).call(request);
      } catch (error) {
        if (codeOf(error) !== CODE.concurrentTransactions) this.address = undefined;
        throw error;
      }
    });
  }

  private async find(): Promise<string> {
    const request = { groupId: this.transactionalId, coordinatorType: TRANSACTION_COORDINATOR };
    const { coordinator } = await this.cluster.askAny((to) =>
      to.call((broker) => broker.findGroupCoordinator(request)),
    );
    return `${coordinator.host}:${coordinator.port}`;
  }
}

export class KafkaWriter implements Writer {
  private readonly sequences = new Map<string, number>();
  private inDoubt = false;

  private constructor(
    private readonly cluster: Cluster,
    private readonly coordinator: Coordinator,
    private readonly producer: Producer,
  ) {}

  static async open(cluster: Cluster, transactionalId: string): Promise<KafkaWriter> {
    const coordinator = new Coordinator(cluster, transactionalId);
    try {
      const { producerId, producerEpoch } = await coordinator.ask('start a writer', (broker) =>
        broker.initProducerId({ transactionalId, transactionTimeout: TRANSACTION_TIMEOUT_MS }),
      );
      return new KafkaWriter(cluster, coordinator, { transactionalId, producerId, producerEpoch });
    } catch (error) {
      cluster.close();
      throw error;
    }
  }

  async commit(batches: readonly Batch[], closing?: Closing): Promise<void> {
    if (this.inDoubt) throw new EvertError('FENCED', 'an earlier commit of this writer failed', 'Open a new writer.');
    const partitions: Partition[] = closing ? [...batches, closing] : [...batches];
    if (partitions.length === 0) return;
    this.inDoubt = true;
    const topics = [...groupBy(partitions, ({ topic }) => topic)].map(([topic, ofTopic]) => ({
      topic,
      partitions: [...new Set(ofTopic.map(({ partition }) => partition))],
    }));
    await this.coordinator.ask('begin a transaction', (broker) =>
      broker.addPartitionsToTxn({ ...this.producer, topics }),
    );
    const ends = await this.send(batches);
    if (closing) await this.send([{ topic: closing.topic, partition: closing.partition, bytes: closing.build(ends) }]);
    await this.coordinator.ask('commit', (broker) => broker.endTxn({ ...this.producer, transactionResult: true }));
    this.inDoubt = false;
  }

  close(): void {
    this.cluster.close();
  }

  private send(batches: readonly Batch[]): ReturnType<typeof produce> {
    for (const batch of batches) this.sign(batch);
    return produce(this.cluster, this.producer.transactionalId, batches);
  }

  private sign({ topic, partition, bytes }: Batch): void {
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

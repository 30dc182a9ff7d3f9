import { offsetSpan } from '../batch-format.ts';
import type { Batch, Position } from '../log.ts';
import { type Cluster, throwIfFailed } from './cluster.ts';
import { produceRequest } from './requests.ts';
import { groupBy } from './wire.ts';

/**
 * Stores sealed batches, and returns the new end of each partition.
 * A partition has one batch in flight, and a retry sends the very same bytes, so that the broker drops a duplicate.
 */
export async function produce(
  cluster: Cluster,
  transactionalId: string | null,
  batches: readonly Batch[],
): Promise<Position[]> {
  let queues = [...groupBy(batches, ({ topic, partition }) => `${topic}/${partition}`).values()];
  const ends = new Map<Batch[], Position>();

  const sendTo = async ([address, heads]: [string, (Batch & { queue: Batch[] })[]]): Promise<void> => {
    const results = await cluster.to(address).send(produceRequest(transactionalId, heads));
    for (const { topic, partition, errorCode, baseOffset } of results) {
      const head = heads.find((batch) => batch.topic === topic && batch.partition === partition);
      if (!head || errorCode !== 0) continue;
      head.queue.shift();
      ends.set(head.queue, { topic, partition, offset: baseOffset + offsetSpan(head.bytes) });
    }
    for (const { topic, partition, errorCode } of results) throwIfFailed(errorCode, `${topic}, partition ${partition}`);
  };

  const sendHeads = async (): Promise<void> => {
    const heads = queues.filter((queue) => queue.length > 0).map((queue) => ({ ...queue[0]!, queue }));
    // Every request must have ended before a retry, or a partition would have two batches in flight.
    const outcomes = await Promise.allSettled([...(await cluster.byLeader(heads))].map(sendTo));
    for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
  };

  while (queues.length > 0) {
    await cluster.retrying('store records', sendHeads);
    queues = queues.filter((queue) => queue.length > 0);
  }
  return [...ends.values()];
}

import type { Producer, RawRequest } from './connection.ts';
import { FlexibleWriter, request } from './wire.ts';

/**
 * Bumps a producer's epoch. The request names the present epoch, so it cannot fence a successor that has a later one.
 */
export function nextEpochRequest(
  producer: Producer,
  transactionTimeoutMs: number,
): RawRequest<{ errorCode: number; producer: Producer }> {
  const body = new FlexibleWriter().string(producer.transactionalId).int32(transactionTimeoutMs);
  body.int64(Number(producer.producerId)).int16(producer.producerEpoch).noTags();
  return request(['InitProducerId', 22, 3], body, (from) => {
    const errorCode = from.int16();
    const producerId = String(from.int64());
    const producerEpoch = from.int16();
    return { errorCode, producer: { ...producer, producerId, producerEpoch } };
  });
}

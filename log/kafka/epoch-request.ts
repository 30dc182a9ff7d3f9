import type { Producer, RawRequest } from './connection.ts';
import { FlexibleWriter } from './group-requests.ts';
import { ReplyReader } from './wire.ts';

type Renewed = { readonly errorCode: number; readonly producer: Producer };

/** Gives a writer its next epoch, but only if it still has the present one: it cannot take the place of a successor. */
export function nextEpochRequest(producer: Producer, transactionTimeoutMs: number): RawRequest<Renewed> {
  const body = new FlexibleWriter().byte(0).string(producer.transactionalId).int32(transactionTimeoutMs);
  body.int64(Number(producer.producerId)).int16(producer.producerEpoch).byte(0);
  const read = (payload: Buffer) => {
    const from = new ReplyReader(payload.subarray(1));
    const [throttleMs, errorCode] = [from.int32(), from.int16()];
    const renewed = { ...producer, producerId: String(from.int64()), producerEpoch: from.int16() };
    return { reply: { errorCode, producer: renewed }, throttleMs };
  };
  return { apiName: 'InitProducerId', apiKey: 22, apiVersion: 3, body: body.pieces(), read };
}

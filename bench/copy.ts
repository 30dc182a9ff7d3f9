// Copies a topic batch for batch, in transactions, without reading its records. No join can be faster than this.

import { LENGTH_AT } from '../log/batch-format.ts';
import { KafkaLog } from '../log/kafka/kafka-log.ts';
import type { Batch } from '../log/log.ts';
import { startOffsets } from '../log/offsets.ts';
import { scan } from '../log/scan.ts';

const COMMIT_BYTES = 8 * 2 ** 20;

const [brokers = '', from = '', to = ''] = process.argv.slice(2);
const log = await KafkaLog.open({ brokers: brokers.split(',') });
const writer = await log.writer(to);
let batches: Batch[] = [];
let sizeBytes = 0;
let committing = Promise.resolve();
console.log('copying');
for await (const fetched of scan(log, from, { from: await startOffsets(log, from) })) {
  for (const bytes of fetched.batches) {
    bytes.fill(0, 0, LENGTH_AT); // The broker sets the offset.
    batches.push({ topic: to, partition: fetched.partition, bytes });
    sizeBytes += bytes.length;
  }
  if (sizeBytes < COMMIT_BYTES && fetched.next < fetched.readableEnd) continue;
  await committing;
  committing = writer.commit(batches);
  batches = [];
  sizeBytes = 0;
}

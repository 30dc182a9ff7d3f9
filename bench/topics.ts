// Watches and checks what a contender has written.

import { strict as assert } from 'node:assert';
import { crc32c } from '@node-rs/crc32';
import type { Span } from '../base/bytes.ts';
import type { Log } from '../log/log.ts';
import { endOffsets, positionsOf } from '../log/offsets.ts';
import { RecordCursor } from '../log/record-cursor.ts';
import { scan, scanAll } from '../log/scan.ts';
import { FRAME_BYTES } from '../schema/frame.ts';
import type { Subject } from './subject.ts';

export function total(numbers: readonly number[]): number {
  return numbers.reduce((sum, number) => sum + number, 0);
}

/** Stands for a set of records in any order: their number, and the sum of their checksums. */
export class Digest {
  count = 0;
  sum = 0;

  add(checksum: number): void {
    this.count++;
    this.sum = (this.sum + checksum) % 2 ** 48;
  }
}

/** The checksum covers the key and the Avro bytes, but not the schema id, in which the contenders differ. */
export function checksumOf(key: Span, { buffer, start, end }: Span): number {
  return crc32c(buffer.subarray(start + FRAME_BYTES, end), Number(key.text('latin1')));
}

/** Waits until a reader of committed records could read this many offsets beyond `from`. */
export async function awaitOffsets(
  log: Log,
  subject: Subject,
  topic: string,
  from: readonly number[],
  count: number,
): Promise<void> {
  const reader = log.reader();
  let offsets = [...from];
  // At the readable end a fetch is empty, so this costs the broker little. A limit of 0 still gives one batch.
  const isDone = async (): Promise<boolean> => {
    for (const { partition, readableEnd } of await reader.fetch(positionsOf(topic, offsets), 0, 0)) {
      offsets = offsets.with(partition, readableEnd);
    }
    return total(offsets) - total(from) >= count;
  };
  await subject.until(isDone).finally(() => reader.close());
}

/** Visits exactly `count` records beyond `from`. It waits for the last few: transaction markers take up offsets too. */
export async function visitRecords(
  log: Log,
  topic: string,
  from: readonly number[],
  count: number,
  visit: (record: RecordCursor) => void,
): Promise<void> {
  const offsets = [...from];
  let seen = 0;
  for (const deadlineMs = Date.now() + 60_000; seen < count && Date.now() < deadlineMs; ) {
    for await (const fetched of scan(log, topic, { from: offsets, until: await endOffsets(log, topic) })) {
      for (const record = new RecordCursor(fetched); record.next(); seen++) visit(record);
      offsets[fetched.partition] = fetched.next;
    }
  }
  assert.equal(seen, count, `the number of records in ${topic}`);
}

export async function storedBytes(log: Log, topic: string): Promise<number> {
  let bytes = 0;
  for await (const { batches } of scanAll(log, topic)) bytes += total(batches.map((batch) => batch.length));
  return bytes;
}

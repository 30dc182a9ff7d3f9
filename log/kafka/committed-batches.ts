import { readInt64 } from '../../base/bytes.ts';
import * as format from '../batch-format.ts';
import type { Fetched, Position } from '../log.ts';
import { RecordCursor } from '../record-cursor.ts';
import type { FetchedPartition } from './requests.ts';

/** Splits a fetch into batches, and leaves out transaction markers and whatever was aborted. */
export function committedBatches(from: Position, { records, aborted, stableOffset }: FetchedPartition): Fetched {
  // The broker lists transactions in the order of their aborts, not of their first records.
  const upcoming = aborted.toSorted((a, b) => b.firstOffset - a.firstOffset);
  const abortedProducers = new Set<number>();
  const batches: Buffer[] = [];
  let next = from.offset;

  for (let at = 0; at + format.UNCOUNTED_BYTES <= records.length; ) {
    const end = at + format.UNCOUNTED_BYTES + records.readUInt32BE(at + format.LENGTH_AT);
    if (end > records.length) break; // The size limit of a fetch can cut the last batch short.
    const batch = format.verify(records.subarray(at, end), from);
    at = end;
    // The next offset comes from the header, because compaction may have removed the last records, or all of them.
    next = Math.max(next, format.nextOffset(batch));
    while (upcoming.length > 0 && upcoming.at(-1)!.firstOffset < format.nextOffset(batch)) {
      abortedProducers.add(upcoming.pop()!.producerId);
    }
    const producerId = readInt64(batch, format.PRODUCER_ID_AT);
    if (format.hasFlag(batch, format.CONTROL_FLAG)) {
      if (isAbortMarker(batch, from)) abortedProducers.delete(producerId);
    } else if (!(format.hasFlag(batch, format.TRANSACTIONAL_FLAG) && abortedProducers.has(producerId))) {
      batches.push(batch);
    }
  }
  return {
    topic: from.topic,
    partition: from.partition,
    offset: from.offset,
    batches,
    next,
    readableEnd: stableOffset,
    expired: false,
  };
}

function isAbortMarker(batch: Buffer, { topic, partition }: Position): boolean {
  const marker = new RecordCursor({ topic, partition, offset: 0, batches: [batch] });
  // The key is a version and a type, of two bytes each; type 0 aborts.
  return marker.next() && marker.key !== null && marker.key.view().readInt16BE(2) === 0;
}

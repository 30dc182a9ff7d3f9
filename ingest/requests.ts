// Many requests share one transaction, since a commit costs the same for one event as for thousands.
import type { StreamConfig } from '../config/config.ts';
import type { Batch } from '../log/log.ts';
import { RecordBatchBuilder } from '../log/record-batch-builder.ts';
import { RecordCursor } from '../log/record-cursor.ts';

/** The events of one request. */
export interface IngestRequest {
  readonly stream: StreamConfig;
  readonly batches: readonly Batch[];
}

/** Repacks the records into as few batches as it can, because each batch of a partition takes a round trip. */
export function merge(requests: readonly IngestRequest[]): Batch[] {
  const builders = new Map<StreamConfig, RecordBatchBuilder>();
  for (const { stream, batches } of requests) {
    const builder = builders.get(stream) ?? new RecordBatchBuilder(stream.topic, stream.partitions);
    builders.set(stream, builder);
    for (const { topic, partition, bytes } of batches) {
      for (const record = new RecordCursor({ topic, partition, offset: 0, batches: [bytes] }); record.next(); )
        builder.add(partition, record.timeMs, record.key, record.value, record.headers);
    }
  }
  return [...builders.values()].flatMap((builder) => builder.take());
}

/** Group commit: the items that arrive during one call of `handle` go in the next. The caller bounds how many wait. */
export function groupCommit<Item, Result>(
  handle: (items: Item[]) => Promise<Result[]>,
): (item: Item) => Promise<Result> {
  let last: Promise<unknown> = Promise.resolve();
  let next: { readonly items: Item[]; readonly results: Promise<Result[]> } | undefined;
  return async (item) => {
    if (!next) {
      const items: Item[] = [];
      const results = last.then(() => {
        next = undefined;
        return handle(items);
      });
      next = { items, results };
      last = results.catch(() => undefined);
    }
    const index = next.items.push(item) - 1;
    return (await next.results)[index]!;
  };
}

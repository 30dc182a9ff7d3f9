// The thread that writes one generation's file.
import { answerCalls } from '../../../base/thread.ts';
import type { Checkpoint } from '../backend.ts';
import type { Cells } from './cells.ts';
import type { Layout, Shard } from './tables.ts';
import { SqliteWriter } from './writer.ts';

let writer: SqliteWriter | undefined;

const api = {
  open(path: string, layout: Layout): Checkpoint | undefined {
    writer = new SqliteWriter(path, layout);
    return writer.checkpoint;
  },
  write: (byShard: ReadonlyMap<Shard, Cells>): void => writer!.write(byShard),
  commit: (checkpoint: Checkpoint): void => writer!.commit(checkpoint),
  count: (): number => writer!.count,
};

export type WriterApi = typeof api;
answerCalls(api, () => writer?.close());

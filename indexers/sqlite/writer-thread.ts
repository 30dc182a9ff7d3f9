import { answerCalls } from '../../base/thread.ts';
import type { Checkpoint, IndexField } from '../backend.ts';
import type { Cells } from './cells.ts';
import { SqliteWriter } from './writer.ts';

let writer: SqliteWriter | undefined;

const api = {
  open(path: string, fields: readonly IndexField[]): Checkpoint | undefined {
    writer = new SqliteWriter(path, fields);
    return writer.checkpoint;
  },
  write: (cells: Cells): void => writer!.write(cells),
  commit: (checkpoint: Checkpoint): void => writer!.commit(checkpoint),
  count: (): number => writer!.count,
};

export type WriterApi = typeof api;
answerCalls(api, () => writer?.close());

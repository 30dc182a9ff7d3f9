import { answerCalls } from '../../base/thread.ts';
import type { Checkpoint, IndexField } from '../backend.ts';
import { type Change, SqliteWriter } from './writer.ts';

let writer: SqliteWriter | undefined;

const api = {
  open(path: string, fields: readonly IndexField[]): Checkpoint | undefined {
    writer = new SqliteWriter(path, fields);
    return writer.checkpoint;
  },
  /** One text crosses between threads at half the cost of the objects in it. */
  write(json: string): void {
    const pairs: [Change['id'], Change['values']][] = JSON.parse(json);
    writer!.write(pairs.map(([id, values]) => ({ id, values })));
  },
  commit: (checkpoint: Checkpoint): void => writer!.commit(checkpoint),
  count: (): number => writer!.count,
};

export type WriterApi = typeof api;
answerCalls(api, () => writer?.close());

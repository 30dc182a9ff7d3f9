// A thread that reads generations' files while their owner writes to them. Until a generation is ready its file has
// a draft's name, so a reader finds none.
import { statSync } from 'node:fs';
import { noteGarbage } from '../../../base/garbage.ts';
import { answerCalls } from '../../../base/thread.ts';
import type { BackendSearch, Checkpoint, StoredDocument } from '../backend.ts';
import { assertFormatFits } from '../format.ts';
import { SMALL_RESULT_SIZE, sizeOf } from '../result-size.ts';
import { ID_FIELD, type Selection } from '../selection.ts';
import { IndexFile, type ReadLimits } from './index-file.ts';
import { Search } from './search.ts';
import { selectGroups, selectRows } from './select.ts';
import { type Layout, readCheckpoint } from './tables.ts';

const SWEEP_EVERY_MS = 5000;
const opened = new Map<string, { readonly inode: bigint; readonly file: IndexFile }>();

/** Gives the file at the path. If an open file has been deleted or replaced meanwhile, it is closed. */
function current(path: string): IndexFile | undefined {
  const inode = statSync(path, { bigint: true, throwIfNoEntry: false })?.ino;
  const known = opened.get(path);
  if (known && known.inode === inode) return known.file;
  known?.file.database.close();
  opened.delete(path);
  if (inode === undefined) return undefined;
  const file = new IndexFile(path);
  opened.set(path, { inode, file });
  return file;
}

function reading<Request, Result>(read: (file: IndexFile, layout: Layout, request: Request) => Result) {
  return (path: string, layout: Layout, request: Request, limits?: ReadLimits): Result | undefined => {
    const file = current(path);
    if (file) assertFormatFits(`the index file ${path}`, file.format, layout.fields);
    const result = file?.read(limits, () => read(file, layout, request));
    const size = limits ? sizeOf(result) : 0;
    // By then the result has been sent.
    if (size > SMALL_RESULT_SIZE) queueMicrotask(() => noteGarbage(size));
    return result;
  };
}

const api = {
  /** Its answer tells that the thread has loaded its code. */
  start: (): void => undefined,
  checkpoint(path: string): Checkpoint | undefined {
    const file = current(path);
    return file && readCheckpoint(file.database).checkpoint;
  },
  page: reading((file, layout, { afterId, limit }: { afterId?: string; limit: number }): StoredDocument[] => {
    const bounds = afterId === undefined ? { gte: '' } : { gt: afterId };
    const where: Selection['where'] = { kind: 'range', field: ID_FIELD, bounds };
    return selectRows(file, layout, { where, order: [], limit, offset: 0, session: '' });
  }),
  search: reading((file, layout, query: BackendSearch) => new Search(file, layout, query).answer()),
  selectRows: reading(selectRows),
  selectGroups: reading(selectGroups),
};

export type ReaderApi = typeof api;
// A deleted file takes up disk space for as long as it is open.
const sweeper = setInterval(() => {
  for (const path of [...opened.keys()]) current(path);
}, SWEEP_EVERY_MS);
answerCalls(api, () => {
  clearInterval(sweeper);
  for (const { file } of opened.values()) file.database.close();
});

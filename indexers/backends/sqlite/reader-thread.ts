// Reads generations' files while their owner writes to them. A file has its own name only once it is ready.
import { statSync } from 'node:fs';
import { answerCalls } from '../../../base/thread.ts';
import type { BackendSearch, Checkpoint, StoredDocument } from '../backend.ts';
import { ID_FIELD, type Selection } from '../selection.ts';
import { IndexFile } from './index-file.ts';
import { Search } from './search.ts';
import { selectGroups, selectRows } from './select.ts';
import { type Layout, readCheckpoint } from './tables.ts';

const SWEEP_EVERY_MS = 5000;
const opened = new Map<string, { readonly inode: bigint; readonly file: IndexFile }>();

/** Closes a file that has been deleted, or built again under the same name. */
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

function reading<Asked, Result>(read: (file: IndexFile, layout: Layout, asked: Asked) => Result) {
  return (path: string, layout: Layout, asked: Asked, stop?: Int32Array): Result | undefined => {
    const file = current(path);
    return file?.read(stop, () => read(file, layout, asked));
  };
}

const api = {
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
const sweeper = setInterval(() => [...opened.keys()].map(current), SWEEP_EVERY_MS);
answerCalls(api, () => {
  clearInterval(sweeper);
  for (const { file } of opened.values()) file.database.close();
});

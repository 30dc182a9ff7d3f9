// Reads generations' files while their owner writes to them. A file has its own name only once it is ready.
import { statSync } from 'node:fs';
import { assertFormat } from '../../base/errors.ts';
import { type Database, inTransaction, openDatabase, storedFormat } from '../../base/sqlite.ts';
import { answerCalls } from '../../base/thread.ts';
import type { Answer, Checkpoint, IndexField, Query, StoredDocument } from '../backend.ts';
import { Search } from './search.ts';
import { INDEX_FORMAT, readCheckpoint } from './tables.ts';

const DOCUMENTS_A_PAGE = 2000;
const SWEEP_EVERY_MS = 5000;
const opened = new Map<string, { readonly inode: bigint; readonly database: Database }>();

/** Closes a file that has been deleted, or built again under the same name. */
function current(path: string): Database | undefined {
  const inode = statSync(path, { bigint: true, throwIfNoEntry: false })?.ino;
  const known = opened.get(path);
  if (known && known.inode === inode) return known.database;
  known?.database.close();
  opened.delete(path);
  if (inode === undefined) return undefined;
  const database = openDatabase(path, { readOnly: true });
  assertFormat(`the index file ${path}`, storedFormat(database), INDEX_FORMAT);
  opened.set(path, { inode, database });
  return database;
}

const api = {
  checkpoint(path: string): Checkpoint | undefined {
    const database = current(path);
    return database && readCheckpoint(database).checkpoint;
  },
  page(path: string, afterId: string | undefined): StoredDocument[] {
    const sql = `SELECT id, json FROM documents WHERE id ${afterId === undefined ? '>=' : '>'} ? ORDER BY id LIMIT ${DOCUMENTS_A_PAGE}`;
    return (
      current(path)
        ?.prepare(sql)
        .all(afterId ?? '') ?? []
    ).map(({ id, json }) => ({ id, values: JSON.parse(json) }));
  },
  search(path: string, fields: readonly IndexField[], query: Query): Answer | undefined {
    const database = current(path);
    return database && inTransaction(database, 'read', () => new Search(database, fields, query).answer());
  },
};

export type ReaderApi = typeof api;
const sweeper = setInterval(() => [...opened.keys()].map(current), SWEEP_EVERY_MS);
answerCalls(api, () => {
  clearInterval(sweeper);
  for (const { database } of opened.values()) database.close();
});

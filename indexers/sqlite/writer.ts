import { existsSync, renameSync } from 'node:fs';
import { type Database, ensureFormat, openDatabase, type Statement, useWriteAheadLog } from '../../base/sqlite.ts';
import type { Checkpoint, IndexField } from '../backend.ts';
import { fieldNumbers, isSearched } from '../field-values.ts';
import type { Cell, Cells } from './cells.ts';
import { columnOf, hasColumn, hasItems, INDEX_FORMAT, indexesOf, itemsOf, readCheckpoint, tablesOf } from './tables.ts';

type Pair = Readonly<Record<'insert' | 'remove', Statement>>;

/** Each thread of a sort takes as much memory as the cache may. */
const SORT_SETTINGS = 'PRAGMA cache_size = -4096; PRAGMA threads = 2';

interface Connection {
  readonly database: Database;
  readonly rows: Readonly<Record<'insert' | 'update' | 'remove' | 'save', Statement>>;
  readonly words: Pair | undefined;
  readonly items: readonly Pair[];
}

function connect(path: string, fields: readonly IndexField[], isDraft: boolean): Connection {
  const database = openDatabase(path);
  database.exec('PRAGMA page_size = 8192');
  // Nobody reads a draft, and a rollback journal writes a new page once where the write-ahead log writes it twice.
  if (!isDraft) useWriteAheadLog(database);
  // A power cut may undo the last transactions, offsets and all, and the log then gives them again.
  database.exec(`PRAGMA synchronous = NORMAL; PRAGMA cache_size = -65536; PRAGMA wal_autocheckpoint = 8192;
    PRAGMA journal_size_limit = ${2 ** 27}`);
  ensureFormat(database, `the index file ${path}`, INDEX_FORMAT, tablesOf(fields));
  const [filtered, searched] = [fieldNumbers(fields, hasColumn), fieldNumbers(fields, isSearched)];
  const marks = (numbers: readonly number[], from: number): string =>
    numbers.map((_, index) => `, ?${from + index}`).join('');
  const columns = (numbers: readonly number[]): string => numbers.map((number) => `, ${columnOf(number)}`).join('');
  const [names, values] = [`json${columns(filtered)}`, `?2${marks(filtered, 3)}`];
  const rows = {
    insert: database.prepare(`INSERT OR IGNORE INTO documents (id, ${names}) VALUES (?1, ${values})`),
    update: database.prepare(
      `UPDATE documents SET (${names}) = (${values}) WHERE id = ?1 AND json <> ?2 RETURNING number`,
    ),
    remove: database.prepare('DELETE FROM documents WHERE id = ? RETURNING number'),
    save: database.prepare('INSERT OR REPLACE INTO checkpoint VALUES (1, ?, ?)'),
  };
  const items = fieldNumbers(fields, hasItems).map((field) => ({
    insert: database.prepare(`INSERT OR IGNORE INTO ${itemsOf(field)} VALUES (?, ?)`),
    remove: database.prepare(`DELETE FROM ${itemsOf(field)} WHERE number = ?`),
  }));
  if (searched.length === 0) return { database, rows, items, words: undefined };
  const words = {
    insert: database.prepare(`INSERT INTO words (rowid${columns(searched)}) VALUES (?1${marks(searched, 2)})`),
    remove: database.prepare('DELETE FROM words WHERE rowid = ?'),
  };
  return { database, rows, items, words };
}

/** Writes one generation's file. Until it is ready, the file is a draft under another name. */
export class SqliteWriter {
  readonly checkpoint: Checkpoint | undefined;
  count: number;
  private draft: string | undefined;
  private connection: Connection;

  constructor(
    private readonly path: string,
    private readonly fields: readonly IndexField[],
  ) {
    this.draft = existsSync(path) ? undefined : `${path}.draft`;
    this.connection = connect(this.draft ?? path, fields, this.draft !== undefined);
    ({ checkpoint: this.checkpoint, documents: this.count } = readCheckpoint(this.connection.database));
    if (this.checkpoint?.ready) this.publish();
  }

  /** Applies the documents in order. Queries see none of them before the next `commit`. */
  write(cells: Cells): void {
    const { words, items } = this.begin();
    const partOf = <Item>(list: readonly Item[], document: number): Item[] => {
      const width = list.length / cells.count;
      return list.slice(document * width, (document + 1) * width);
    };
    // FTS5 is three times as fast when it gets a batch's rows together, in the order of their numbers.
    const stale = new Set<number>();
    /** The last document of each row that has changed, or null where that removed it. */
    const fresh = new Map<number, number | null>();
    for (let document = 0; document < cells.count; document++) {
      const { number, added } = this.writeRow(partOf(cells.rows, document));
      if (number === undefined) continue;
      if (added < 1 && !fresh.has(number)) stale.add(number);
      fresh.set(number, added < 0 ? null : document);
      this.count += added;
    }
    const changed = [...fresh].sort(([a], [b]) => a - b);
    for (const [list, { insert, remove }] of items.entries()) {
      for (const [number, document] of changed) {
        if (stale.has(number)) remove.run(number);
        if (document !== null) for (const value of partOf(cells.items, document)[list]!) insert.run(number, value);
      }
    }
    if (!words) return;
    for (const [number, document] of changed) {
      if (stale.has(number)) words.remove.run(number);
      if (document !== null) words.insert.run(number, ...partOf(cells.words, document));
    }
  }

  /** Stores the checkpoint together with what `write` has applied. */
  commit(checkpoint: Checkpoint): void {
    const { database, rows } = this.begin();
    rows.save.run(JSON.stringify(checkpoint), this.count);
    // One sort at the end costs less than keeping them in order throughout.
    if (this.draft && checkpoint.ready) database.exec(`${SORT_SETTINGS}; ${indexesOf(this.fields)}`);
    database.exec('COMMIT');
    if (checkpoint.ready) this.publish();
  }

  close(): void {
    const { database } = this.connection;
    // The driver keeps the connection, and its lock, for as long as its statements are not collected.
    if (database.isTransaction) database.exec('ROLLBACK');
    database.close();
  }

  private begin(): Connection {
    if (!this.connection.database.isTransaction) this.connection.database.exec('BEGIN IMMEDIATE');
    return this.connection;
  }

  private publish(): void {
    if (!this.draft) return;
    useWriteAheadLog(this.connection.database);
    this.close();
    renameSync(this.draft, this.path);
    this.draft = undefined;
    this.connection = connect(this.path, this.fields, false);
  }

  /** The row's number, unless nothing has changed. */
  private writeRow(row: readonly Cell[]): { number: number | undefined; added: number } {
    const { insert, update, remove } = this.connection.rows;
    if (row[1] === null) return { number: remove.get(row[0])?.number, added: -1 };
    const { changes, lastInsertRowid } = insert.run(...row);
    return changes > 0
      ? { number: Number(lastInsertRowid), added: 1 }
      : { number: update.get(...row)?.number, added: 0 };
  }
}

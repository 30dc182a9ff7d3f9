import { existsSync, renameSync } from 'node:fs';
import { type Database, ensureFormat, openDatabase, type Statement, useWriteAheadLog } from '../../base/sqlite.ts';
import type { Definition } from '../definition.ts';
import { type Document, documentWriter } from '../documents.ts';
import { filterValue, withoutNul } from '../field-values.ts';
import { documentTokens } from '../tokens.ts';
import { type Checkpoint, columnOf, fieldNumbers, INDEX_FORMAT } from './files.ts';

/** FTS5 gathers this much before it writes a segment. Fewer segments are less to merge. */
const PENDING_WORD_BYTES = 2 ** 24;

function tablesOf(definition: Definition): string {
  const filtered = fieldNumbers(definition, 'filtered');
  const searched = fieldNumbers(definition, 'searched').map(columnOf);
  const words = `CREATE VIRTUAL TABLE words USING fts5(${searched.join()},
    content='', contentless_delete=1, tokenize="ascii tokenchars '+#'")`;
  return [
    'CREATE TABLE checkpoint (one INTEGER PRIMARY KEY, json TEXT NOT NULL)',
    `CREATE TABLE documents (${['number INTEGER PRIMARY KEY', 'id TEXT NOT NULL UNIQUE', 'json TEXT NOT NULL', ...filtered.map(columnOf)].join()})`,
    ...(searched.length > 0
      ? [words, `INSERT INTO words (words, rank) VALUES ('hashsize', ${PENDING_WORD_BYTES})`]
      : []),
  ].join(';');
}

function keywordIndexesOf({ fields }: Definition): string {
  const columns = fields.flatMap(({ type }, number) => (type === 'keyword' ? columnOf(number) : []));
  return columns.map((column) => `CREATE INDEX IF NOT EXISTS by_${column} ON documents (${column})`).join(';');
}

/** FTS5's own tokenizer makes the same of plain ASCII as ours, and sooner. */
function wordsOf(text: string): string {
  return /[^ -~]|['+#]/.test(text) ? documentTokens(text).join(' ') : text;
}

export function readCheckpoint(database: Database): Checkpoint | undefined {
  const row = database.prepare('SELECT json FROM checkpoint').get();
  return row && JSON.parse(row.json);
}

interface Connection {
  readonly database: Database;
  readonly rows: Readonly<Record<'insert' | 'update' | 'remove' | 'save', Statement>>;
  readonly words: Readonly<Record<'insert' | 'remove', Statement>> | undefined;
}

function connect(path: string, definition: Definition, isDraft: boolean): Connection {
  const database = openDatabase(path);
  database.exec('PRAGMA page_size = 8192');
  // Nobody reads a draft, and a rollback journal writes a new page once where the write-ahead log writes it twice.
  if (!isDraft) useWriteAheadLog(database);
  // A power cut may undo the last transactions, offsets and all, and the log then gives them again.
  database.exec('PRAGMA synchronous = NORMAL; PRAGMA cache_size = -65536; PRAGMA wal_autocheckpoint = 8192');
  ensureFormat(database, `the index file ${path}`, INDEX_FORMAT, tablesOf(definition));
  const [filtered, searched] = [fieldNumbers(definition, 'filtered'), fieldNumbers(definition, 'searched')];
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
    save: database.prepare('INSERT OR REPLACE INTO checkpoint VALUES (1, ?)'),
  };
  if (searched.length === 0) return { database, rows, words: undefined };
  const words = {
    insert: database.prepare(`INSERT INTO words (rowid${columns(searched)}) VALUES (?1${marks(searched, 2)})`),
    remove: database.prepare('DELETE FROM words WHERE rowid = ?'),
  };
  return { database, rows, words };
}

/** Writes one generation's file. Until it is ready, the file is a draft under another name. */
export class SqliteWriter {
  checkpoint: Checkpoint;
  private count: number;
  private draft: string | undefined;
  private connection: Connection;
  private readonly toJson: ReturnType<typeof documentWriter>;
  private readonly filtered: readonly number[];
  private readonly searched: readonly number[];

  constructor(
    private readonly path: string,
    definition: Definition,
  ) {
    this.draft = existsSync(path) ? undefined : `${path}.draft`;
    this.connection = connect(this.draft ?? path, definition, this.draft !== undefined);
    const empty = { definition, offsets: [], documents: 0, rejected: 0, ready: false, syncedAtMs: Date.now() };
    this.checkpoint = readCheckpoint(this.connection.database) ?? empty;
    this.count = this.checkpoint.documents;
    this.toJson = documentWriter(definition.fields);
    this.filtered = fieldNumbers(definition, 'filtered');
    this.searched = fieldNumbers(definition, 'searched');
    this.publishIfReady();
  }

  /** Applies the documents in order. Queries see none of them before the next `commit`. */
  write(documents: readonly Document[]): void {
    const { database } = this.connection;
    if (!database.isTransaction) database.exec('BEGIN IMMEDIATE');
    // FTS5 is three times as fast when it gets a batch's rows together, in the order of their numbers.
    const stale = new Set<number>();
    const fresh = new Map<number, Document['values']>();
    for (const document of documents) {
      const { number, added } = this.writeRow(document);
      if (number === undefined) continue;
      if (added < 1 && !fresh.has(number)) stale.add(number);
      fresh.set(number, document.values);
      this.count += added;
    }
    this.writeWords(stale, fresh);
  }

  /** Stores the checkpoint together with what `write` has applied. */
  commit(change: Partial<Checkpoint>): void {
    const checkpoint = { ...this.checkpoint, ...change, documents: this.count };
    const { database, rows } = this.connection;
    rows.save.run(JSON.stringify(checkpoint));
    // One sort at the end costs less than keeping them in order throughout.
    if (this.draft && checkpoint.ready) database.exec(keywordIndexesOf(checkpoint.definition));
    database.exec('COMMIT');
    this.checkpoint = checkpoint;
    this.publishIfReady();
  }

  close(): void {
    this.connection.database.close();
  }

  private publishIfReady(): void {
    if (!this.draft || !this.checkpoint.ready) return;
    useWriteAheadLog(this.connection.database);
    this.close();
    renameSync(this.draft, this.path);
    this.draft = undefined;
    this.connection = connect(this.path, this.checkpoint.definition, false);
  }

  /** The row's number, unless nothing has changed. */
  private writeRow({ id, values }: Document): { number: number | undefined; added: number } {
    const { insert, update, remove } = this.connection.rows;
    if (!values) return { number: remove.get(withoutNul(id))?.number, added: -1 };
    const { fields } = this.checkpoint.definition;
    const filters = this.filtered.map((number) => {
      const value = values[number]!;
      return value === null ? null : (filterValue(fields[number]!.type, value) ?? null);
    });
    const row = [withoutNul(id), this.toJson(values), ...filters];
    const { changes, lastInsertRowid } = insert.run(...row);
    return changes > 0
      ? { number: Number(lastInsertRowid), added: 1 }
      : { number: update.get(...row)?.number, added: 0 };
  }

  private writeWords(stale: ReadonlySet<number>, fresh: ReadonlyMap<number, Document['values']>): void {
    const { words } = this.connection;
    if (!words) return;
    for (const [number, values] of [...fresh].sort(([a], [b]) => a - b)) {
      if (stale.has(number)) words.remove.run(number);
      if (!values) continue;
      words.insert.run(number, ...this.searched.map((field) => wordsOf(String(values[field] ?? ''))));
    }
  }
}

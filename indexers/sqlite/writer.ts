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
  const keywords = filtered.filter((number) => definition.fields[number]!.type === 'keyword').map(columnOf);
  const words = `CREATE VIRTUAL TABLE words USING fts5(${searched.join()},
    content='', contentless_delete=1, tokenize="ascii tokenchars '+#'")`;
  return [
    'CREATE TABLE checkpoint (one INTEGER PRIMARY KEY, json TEXT NOT NULL)',
    `CREATE TABLE documents (${['number INTEGER PRIMARY KEY', 'id TEXT NOT NULL UNIQUE', 'json TEXT NOT NULL', ...filtered.map(columnOf)].join()})`,
    ...keywords.map((column) => `CREATE INDEX by_${column} ON documents (${column})`),
    ...(searched.length > 0
      ? [words, `INSERT INTO words (words, rank) VALUES ('hashsize', ${PENDING_WORD_BYTES})`]
      : []),
  ].join(';');
}

/** FTS5's own tokenizer makes the same of plain ASCII as ours, and sooner. */
function wordsOf(text: string): string {
  return /[^ -~]|['+#]/.test(text) ? documentTokens(text).join(' ') : text;
}

export function readCheckpoint(database: Database): Checkpoint | undefined {
  const row = database.prepare('SELECT json FROM checkpoint').get();
  return row && JSON.parse(row.json);
}

/** Writes one generation's file. */
export class SqliteWriter {
  checkpoint: Checkpoint;
  private count: number;
  private readonly toJson: ReturnType<typeof documentWriter>;
  private readonly database: Database;
  private readonly filtered: readonly number[];
  private readonly searched: readonly number[];
  private readonly statements: Readonly<Record<'insert' | 'update' | 'remove' | 'save', Statement>>;
  private readonly words: Readonly<Record<'insert' | 'remove', Statement>> | undefined;

  constructor(path: string, definition: Definition) {
    const database = openDatabase(path);
    this.database = database;
    database.exec('PRAGMA page_size = 8192');
    useWriteAheadLog(database);
    // A power cut may undo the last transactions, offsets and all, and the log then gives them again.
    database.exec('PRAGMA synchronous = NORMAL; PRAGMA cache_size = -65536; PRAGMA wal_autocheckpoint = 8192');
    ensureFormat(database, `the index file ${path}`, INDEX_FORMAT, tablesOf(definition));
    const empty = { definition, offsets: [], documents: 0, rejected: 0, ready: false, syncedAtMs: Date.now() };
    this.checkpoint = readCheckpoint(database) ?? empty;
    this.count = this.checkpoint.documents;
    this.toJson = documentWriter(definition.fields);
    this.filtered = fieldNumbers(definition, 'filtered');
    this.searched = fieldNumbers(definition, 'searched');
    const marks = (numbers: readonly number[], from: number): string =>
      numbers.map((_, index) => `, ?${from + index}`).join('');
    const columns = (numbers: readonly number[]): string => numbers.map((number) => `, ${columnOf(number)}`).join('');
    const [names, values] = [`json${columns(this.filtered)}`, `?2${marks(this.filtered, 3)}`];
    this.statements = {
      insert: database.prepare(`INSERT OR IGNORE INTO documents (id, ${names}) VALUES (?1, ${values})`),
      update: database.prepare(
        `UPDATE documents SET (${names}) = (${values}) WHERE id = ?1 AND json <> ?2 RETURNING number`,
      ),
      remove: database.prepare('DELETE FROM documents WHERE id = ? RETURNING number'),
      save: database.prepare('INSERT OR REPLACE INTO checkpoint VALUES (1, ?)'),
    };
    if (this.searched.length === 0) return;
    this.words = {
      insert: database.prepare(
        `INSERT INTO words (rowid${columns(this.searched)}) VALUES (?1${marks(this.searched, 2)})`,
      ),
      remove: database.prepare('DELETE FROM words WHERE rowid = ?'),
    };
  }

  /** Applies the documents in order. Queries see none of them before the next `commit`. */
  write(documents: readonly Document[]): void {
    if (!this.database.isTransaction) this.database.exec('BEGIN IMMEDIATE');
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
    this.statements.save.run(JSON.stringify(checkpoint));
    this.database.exec('COMMIT');
    this.checkpoint = checkpoint;
  }

  close(): void {
    this.database.close();
  }

  /** The row's number, unless nothing has changed. */
  private writeRow({ id, values }: Document): { number: number | undefined; added: number } {
    const { insert, update, remove } = this.statements;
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
    if (!this.words) return;
    for (const [number, values] of [...fresh].sort(([a], [b]) => a - b)) {
      if (stale.has(number)) this.words.remove.run(number);
      if (!values) continue;
      this.words.insert.run(number, ...this.searched.map((field) => wordsOf(String(values[field] ?? ''))));
    }
  }
}

import { existsSync } from 'node:fs';
import { setImmediate } from 'node:timers/promises';
import { type Database, inTransaction, openDatabase, storedFormat } from '../../base/sqlite.ts';
import type { Definition } from '../definition.ts';
import type { Query, SearchResult } from '../query.ts';
import { type Checkpoint, columnOf, INDEX_FORMAT } from './files.ts';
import { readCheckpoint } from './writer.ts';

/** Queries one generation's file, while its owner writes to it. */
export class SqliteReader {
  private constructor(
    private readonly database: Database,
    readonly definition: Definition,
  ) {}

  /** Undefined until the generation has caught up once. */
  static open(path: string): SqliteReader | undefined {
    if (!existsSync(path)) return undefined;
    const database = openDatabase(path, { readOnly: true });
    const checkpoint = storedFormat(database) === INDEX_FORMAT ? readCheckpoint(database) : undefined;
    if (checkpoint?.ready) return new SqliteReader(database, checkpoint.definition);
    database.close();
    return undefined;
  }

  search({ words, filters, limit, offset }: Query): SearchResult {
    const { database } = this;
    if (words?.length === 0) return { total: 0, hits: [] };
    const conditions = [
      ...(words ? ['words MATCH ?'] : []),
      ...filters.map(({ field }) => `documents.${columnOf(field)} = ?`),
    ];
    // A token has no quote in it, so within quotes it is never FTS5's syntax.
    const values = [
      ...(words ? [words.map((word) => `"${word}"`).join(' ')] : []),
      ...filters.map(({ value }) => value),
    ];
    const joined = words ? 'words CROSS JOIN documents ON documents.number = words.rowid' : 'documents';
    const where = conditions.length > 0 ? `WHERE ${conditions.join(' AND ')}` : '';
    return inTransaction(database, 'read', () => {
      const counted = words && filters.length === 0 ? 'words' : joined;
      const total: number = where
        ? database.prepare(`SELECT count(*) AS total FROM ${counted} ${where}`).get(...values).total
        : readCheckpoint(database)!.documents;
      const order = words ? 'bm25(words), id' : 'id';
      const select = database.prepare(`SELECT id, json FROM ${joined} ${where} ORDER BY ${order} LIMIT ? OFFSET ?`);
      return {
        total,
        hits: select.all(...values, limit, offset).map(({ id, json }) => ({ id, doc: JSON.parse(json) })),
      };
    });
  }

  /** Visits every document as of one commit, and returns that commit's checkpoint. */
  async visit(onDocument: (id: string, json: string) => void): Promise<Checkpoint> {
    const { database } = this;
    database.exec('BEGIN');
    const checkpoint = readCheckpoint(database)!;
    const select = database.prepare(
      'SELECT number, id, json FROM documents WHERE number > ? ORDER BY number LIMIT 2000',
    );
    for (let page = select.all(-Infinity); page.length > 0; page = select.all(page.at(-1).number)) {
      for (const { id, json } of page) onDocument(id, json);
      await setImmediate();
    }
    database.exec('COMMIT');
    return checkpoint;
  }

  close(): void {
    this.database.close();
  }
}

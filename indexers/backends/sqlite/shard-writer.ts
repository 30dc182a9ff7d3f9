import type { Database, Statement } from '../../../base/sqlite.ts';
import type { IndexField } from '../backend.ts';
import { fieldNumbers, isSearched } from '../field-values.ts';
import type { Cell, Cells } from './cells.ts';
import { columnOf, hasColumn, hasItems, inShard, itemsOf, type Shard } from './tables.ts';

type Pair = Readonly<Record<'insert' | 'remove', Statement>>;

/** A number that the driver cannot bind comes as its text, which the writer's function `to_double` reads. */
function cellParameter({ type, isWhole }: IndexField, position: number): string {
  const parameter = `?${position}`;
  if (type !== 'number' || isWhole) return parameter;
  return `CASE typeof(${parameter}) WHEN 'text' THEN to_double(${parameter}) ELSE ${parameter} END`;
}

/** Writes the tables of one shard, or those of an index that has no shards. */
export class ShardWriter {
  private readonly rows: Pair & { readonly update: Statement };
  private readonly words: Pair | undefined;
  private readonly items: readonly Pair[];

  constructor(database: Database, fields: readonly IndexField[], shard: Shard) {
    const prepare = (sql: string): Statement => database.prepare(inShard(sql, shard));
    const filtered = fieldNumbers(fields, hasColumn);
    const searched = fieldNumbers(fields, isSearched);
    const placeholders = (numbers: readonly number[], from: number): string =>
      numbers.map((_, index) => `, ?${from + index}`).join('');
    const columns = (numbers: readonly number[]): string => numbers.map((number) => `, ${columnOf(number)}`).join('');
    const names = `json${columns(filtered)}`;
    const values = ['?2', ...filtered.map((field, index) => cellParameter(fields[field]!, 3 + index))].join(', ');
    this.rows = {
      insert: prepare(`INSERT OR IGNORE INTO documents# (id, ${names}) VALUES (?1, ${values})`),
      update: prepare(`UPDATE documents# SET (${names}) = (${values}) WHERE id = ?1 AND json <> ?2 RETURNING number`),
      remove: prepare('DELETE FROM documents# WHERE id = ? RETURNING number'),
    };
    this.items = fieldNumbers(fields, hasItems).map((field) => ({
      insert: prepare(`INSERT OR IGNORE INTO ${itemsOf(field)} VALUES (?1, ${cellParameter(fields[field]!, 2)})`),
      remove: prepare(`DELETE FROM ${itemsOf(field)} WHERE number = ?`),
    }));
    if (searched.length === 0) return;
    this.words = {
      insert: prepare(`INSERT INTO words# (rowid${columns(searched)}) VALUES (?1${placeholders(searched, 2)})`),
      remove: prepare('DELETE FROM words# WHERE rowid = ?'),
    };
  }

  /** Applies the documents in order, and returns by how much their count has grown. */
  write(cells: Cells): number {
    const { words, items } = this;
    const sliceOf = <Item>(list: readonly Item[], document: number): Item[] => {
      const width = list.length / cells.count;
      return list.slice(document * width, (document + 1) * width);
    };
    /** The rows that have words and items from before this batch, which must be removed. */
    const stale = new Set<number>();
    /** For each row that has changed, its last document in the batch, or null if that document removed it. */
    const fresh = new Map<number, number | null>();
    let growth = 0;
    for (let document = 0; document < cells.count; document++) {
      const { number, added } = this.writeRow(sliceOf(cells.rows, document));
      if (number === undefined) continue;
      if (added < 1 && !fresh.has(number)) stale.add(number);
      fresh.set(number, added < 0 ? null : document);
      growth += added;
    }
    // FTS5 is three times as fast when it gets a batch's rows together, in the order of their numbers.
    const changed = [...fresh].sort(([a], [b]) => a - b);
    for (const [list, { insert, remove }] of items.entries()) {
      for (const [number, document] of changed) {
        if (stale.has(number)) remove.run(number);
        if (document !== null) for (const value of sliceOf(cells.items, document)[list]!) insert.run(number, value);
      }
    }
    if (!words) return growth;
    for (const [number, document] of changed) {
      if (stale.has(number)) words.remove.run(number);
      if (document !== null) words.insert.run(number, ...sliceOf(cells.words, document));
    }
    return growth;
  }

  /** `number` is the row's, or undefined if nothing has changed. `added` is 1 for an insert and -1 for a removal. */
  private writeRow(row: readonly Cell[]): { number: number | undefined; added: number } {
    const { insert, update, remove } = this.rows;
    if (row[1] === null) return { number: remove.get(row[0])?.number, added: -1 };
    const { changes, lastInsertRowid } = insert.run(...row);
    return changes > 0
      ? { number: Number(lastInsertRowid), added: 1 }
      : { number: update.get(...row)?.number, added: 0 };
  }
}

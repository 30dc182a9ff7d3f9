// The tables of a generation's file. A time series has a set of them for each shard, beside one set that stays empty.
// Their SQL is written once, with a # where the shard's suffix goes. It never holds a user's text.
import type { Database } from '../../../base/sqlite.ts';
import type { Checkpoint, FilterValue, GenerationSpec, IndexField } from '../backend.ts';
import { fieldNumbers, holdsArrays, isFilterable, isSearched, withoutNul } from '../field-values.ts';

/** FTS5 gathers this much before it writes a segment. With fewer segments it has less to merge. */
const PENDING_WORD_BYTES = 2 ** 24;

export type Layout = Pick<GenerationSpec, 'fields' | 'timeSeries'>;
/** Undefined stands for the set of tables with no suffix, which every file has. */
export type Shard = number | undefined;

export const inShard = (sql: string, shard: Shard): string =>
  sql.replace(/(?<=\w)#/g, shard === undefined ? '' : `_${shard}`);

export const columnOf = (field: number): string => `f${field}`;
/** A field that holds arrays has a table of its own, with a row for each value. */
export const itemsOf = (field: number): string => `items${field}#`;
/** A field within JSON has both a column, which is null for an array, and a table of items. */
export const hasColumn = (field: IndexField): boolean => isFilterable(field) && !field.isMany;
export const hasItems = (field: IndexField): boolean => isFilterable(field) && holdsArrays(field);

export function fileTablesOf({ fields, timeSeries }: Layout): string {
  return [
    'CREATE TABLE checkpoint (one INTEGER PRIMARY KEY, json TEXT NOT NULL, documents INTEGER NOT NULL)',
    ...(timeSeries ? ['CREATE TABLE shards (shard INTEGER PRIMARY KEY)'] : []),
    inShard(tablesOf(fields), undefined),
  ].join(';');
}

export function tablesOf(fields: readonly IndexField[]): string {
  const searched = fieldNumbers(fields, isSearched).map(columnOf);
  const columns = fieldNumbers(fields, hasColumn).map(columnOf);
  const words = `CREATE VIRTUAL TABLE words# USING fts5(${searched.join()},
    content='', contentless_delete=1, tokenize="ascii tokenchars '+#'");
    INSERT INTO words# (words#, rank) VALUES ('hashsize', ${PENDING_WORD_BYTES})`;
  return [
    `CREATE TABLE documents# (${['number INTEGER PRIMARY KEY', 'id TEXT NOT NULL UNIQUE', 'json TEXT NOT NULL', ...columns].join()})`,
    ...fieldNumbers(fields, hasItems).map(
      (field) => `CREATE TABLE ${itemsOf(field)} (number, value, PRIMARY KEY (number, value)) WITHOUT ROWID`,
    ),
    ...(searched.length > 0 ? [words] : []),
  ].join(';');
}

export function dropsOf(fields: readonly IndexField[]): string {
  const tables = ['documents#', 'words#', ...fieldNumbers(fields, hasItems).map(itemsOf)];
  return tables.map((table) => `DROP TABLE IF EXISTS ${table}`).join(';');
}

/** In a time series the time is the second column of each index, since most queries ask for a value within a period. */
export function indexesOf({ fields, timeSeries }: Layout): string {
  const indexed = fieldNumbers(fields, (field) => isFilterable(field) && field.type !== 'boolean');
  const target = (field: number): string =>
    hasItems(fields[field]!)
      ? `${itemsOf(field)} (value)`
      : `documents# (${[...new Set([field, timeSeries?.field ?? field])].map(columnOf).join()})`;
  return indexed.map((field) => `CREATE INDEX IF NOT EXISTS by${field}# ON ${target(field)}`).join(';');
}

export function readCheckpoint(database: Database): { checkpoint: Checkpoint | undefined; documents: number } {
  const row = database.prepare('SELECT json, documents FROM checkpoint').get();
  return { checkpoint: row && JSON.parse(row.json), documents: row?.documents ?? 0 };
}

/** Converts a value to one that the driver can bind to a parameter. */
export function bound(value: FilterValue | undefined): string | number | bigint | null {
  if (typeof value === 'string') return withoutNul(value);
  return typeof value === 'boolean' ? Number(value) : (value ?? null);
}

/** The driver binds a positive number below the machine's epsilon as 0, so such a number must travel in another form. */
export function isLostInBinding(value: FilterValue): value is number {
  return typeof value === 'number' && value > 0 && value < Number.EPSILON;
}

import type { Database } from '../protocol/database.ts';

/** Temporary tables are left out, since some applications make them all the time. */
const LASTING = `(SELECT oid FROM pg_class WHERE relpersistence <> 't' AND oid >= 16384)`;

/** The rows that a table's facts are read from, and that decide which table a name stands for. */
const CATALOGS = [
  `pg_class WHERE relpersistence <> 't'`,
  `pg_attribute WHERE attrelid >= 16384 AND attnum > 0 AND attrelid IN ${LASTING}`,
  `pg_index WHERE indrelid IN ${LASTING}`,
  'pg_inherits',
  'pg_enum',
  'pg_namespace',
  'pg_publication',
  'pg_publication_rel',
];

// A change to a row gives it the id of the transaction that made it.
const STAMP = `SELECT concat_ws(' ', ${CATALOGS.map(
  (rows) => `(SELECT concat(count(*), '/', sum(hashtextextended(xmin::text, 0))) FROM ${rows})`,
).join(', ')}) AS stamp`;

/**
 * Gives a text that changes whenever the facts of any table of the database do. It scans the catalog once, which for
 * many tables costs far less than their fingerprints.
 */
export async function catalogStamp(database: Database): Promise<string> {
  return (await database.row<{ stamp: string }>('look at the catalog', STAMP)).stamp;
}

import type { Database } from '../protocol/database.ts';
import { fromClause, type SourceTable } from './source-table.ts';

/**
 * Begins a transaction during which nobody can alter the table. A query takes the lock, because LOCK TABLE needs a
 * privilege on the whole table, and the role may have one only on some columns.
 */
export async function beginWithLock(database: Database, source: SourceTable): Promise<void> {
  await database.query(`lock ${source.sqlName}`, `BEGIN; SELECT ${fromClause(source)} LIMIT 0`);
}

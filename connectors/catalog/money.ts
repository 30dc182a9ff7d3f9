// Postgres stores `money` as a count of the currency's least unit, and `lc_monetary` says where the point goes.
import type { Database } from '../protocol/database.ts';
import { postgresTypeOf } from './encodings.ts';
import type { SourceTable } from './source-table.ts';

/** The `C` locale, in which values are captured, has this many digits after the point. */
const CAPTURED_SCALE = 2;
const OWN_LOCALE = `SELECT set_config('lc_monetary', reset_val, true) AS locale FROM pg_settings WHERE name = 'lc_monetary'`;

/** Names the columns whose captured text has its point elsewhere than the database's own locale puts it. */
export async function moneyWarnings(database: Database, tables: readonly SourceTable[]): Promise<string[]> {
  const columns = tables.flatMap(({ config, encoder }) =>
    encoder.schema.type.fields.flatMap(({ name, column = name, type }) => {
      const postgres = postgresTypeOf(type);
      return (postgres?.element ?? postgres)?.name === 'money' ? `${config.place}: "${column}"` : [];
    }),
  );
  if (columns.length === 0) return [];
  const what = 'read the locale of money';
  await database.query(what, 'BEGIN');
  const { locale } = await database.row<{ locale: string }>(what, OWN_LOCALE);
  const { scale } = await database.row<{ scale: number }>(what, 'SELECT scale(1::money::numeric) AS scale');
  await database.query(what, 'ROLLBACK');
  if (scale === CAPTURED_SCALE) return [];
  const problem = `is captured with ${CAPTURED_SCALE} digits after the point, and money has ${scale} in ${locale}`;
  return columns.map(
    (column) => `${column} ${problem}, so multiply it by ${10 ** (CAPTURED_SCALE - scale)}, or make it numeric.`,
  );
}

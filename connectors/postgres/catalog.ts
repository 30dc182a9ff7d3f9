// What Postgres says of a table, and whether capturing it would be right and harmless.
import { EvertError, hasCode } from '../../base/errors.ts';
import { suggest } from '../../base/nearest.ts';
import type { TableConfig } from '../../config/config.ts';
import type { Database } from './database.ts';
import { type Column, RowEncoder } from './row-encoder.ts';

export interface SourceTable {
  readonly config: TableConfig;
  readonly oid: number;
  /** With its schema, and quoted for SQL. */
  readonly sqlName: string;
  /** Those that the stream carries, which leaves out generated ones. */
  readonly columns: readonly Column[];
  readonly keyNames: readonly string[];
  readonly encoder: RowEncoder;
}

interface TableFacts {
  oid: number;
  sqlName: string;
  kind: string;
  persistence: string;
  identity: string;
  isKeyIdentity: boolean | null;
  isKeyImmediate: boolean | null;
  hasRowSecurity: boolean;
  isReadable: boolean;
}

interface ColumnFacts extends Column {
  typeName: string;
  isGenerated: boolean;
  keyPosition: number | null;
}

const TABLE_FACTS = `
  SELECT c.oid, format('%I.%I', n.nspname, c.relname) AS "sqlName", c.relkind AS kind, c.relpersistence AS persistence,
    c.relreplident AS identity, i.indisreplident AS "isKeyIdentity", i.indimmediate AS "isKeyImmediate",
    row_security_active(c.oid) AS "hasRowSecurity", has_table_privilege(c.oid, 'SELECT') AS "isReadable"
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    LEFT JOIN pg_index i ON i.indrelid = c.oid AND i.indisprimary
  WHERE c.oid = to_regclass($1)`;

const COLUMN_FACTS = `
  SELECT a.attname AS name, a.atttypid AS "typeOid", format_type(a.atttypid, a.atttypmod) AS "typeName",
    a.attgenerated <> '' AS "isGenerated", array_position(i.indkey[0:i.indnkeyatts - 1], a.attnum) AS "keyPosition"
  FROM pg_attribute a LEFT JOIN pg_index i ON i.indrelid = a.attrelid AND i.indisprimary
  WHERE a.attrelid = $1 AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum`;

const TABLE_NAMES = `
  SELECT format('%I.%I', schemaname, tablename) AS name FROM pg_tables
  WHERE schemaname NOT IN ('pg_catalog', 'information_schema') LIMIT 10000`;

/** Equal values of these types can be printed in several ways. */
const NO_KEY_TEXT = /^(real|double precision|numeric|interval.*)$/;

export async function describeTable(database: Database, config: TableConfig): Promise<SourceTable> {
  const what = `describe table ${config.from}`;
  const [table] = await database.query<TableFacts>(what, TABLE_FACTS, [config.from]).catch((error: unknown) => {
    // Some versions of Postgres throw for a name that is not well formed.
    if (hasCode(error, 'DATABASE_REFUSED') && /name/.test(error.message)) return [];
    throw error;
  });
  if (!table) {
    const names = (await database.query<{ name: string }>(what, TABLE_NAMES)).map(({ name }) => name);
    const fix = names.length > 0 ? suggest(config.from, names) : 'The database has no tables: check the URL.';
    throw config.place.at('from').error(`the database has no table ${config.from}`, fix);
  }
  const all = await database.query<ColumnFacts>(what, COLUMN_FACTS, [table.oid]);
  const key = all.filter(({ keyPosition }) => keyPosition !== null).sort((a, b) => a.keyPosition! - b.keyPosition!);
  const [problem, fix] = whyUnsupported(table, key) ?? [];
  if (problem && fix) throw new EvertError('TABLE_UNSUPPORTED', `${config.place}: ${table.sqlName} ${problem}`, fix);
  const columns = all.filter(({ isGenerated }) => !isGenerated);
  const keyNames = key.map(({ name }) => name);
  const { oid, sqlName } = table;
  return { config, oid, sqlName, columns, keyNames, encoder: new RowEncoder(config.name, columns, keyNames) };
}

function whyUnsupported(table: TableFacts, key: readonly ColumnFacts[]): [problem: string, fix: string] | undefined {
  const { sqlName, identity } = table;
  const generated = key.find(({ isGenerated }) => isGenerated);
  const inexact = key.find(({ typeName }) => NO_KEY_TEXT.test(typeName));
  if (table.kind === 'p') return ['is partitioned', 'Capture each of its partitions as a table.'];
  if (table.kind !== 'r') return ['is not a table', 'Capture the tables that it is made from.'];
  if (table.persistence !== 'p')
    return ['is not logged, so its changes cannot be read', `Run ALTER TABLE ${sqlName} SET LOGGED.`];
  if (key.length === 0) {
    return ["has no primary key, so publishing it would break the application's updates", 'Add a primary key.'];
  }
  if (!table.isKeyImmediate) return ['has a deferrable primary key', 'Make the key NOT DEFERRABLE.'];
  if (generated) return [`has the generated column "${generated.name}" in its key`, 'Use a key of stored columns.'];
  if (inexact) {
    return [
      `has "${inexact.name}" of type ${inexact.typeName} in its key`,
      'Use a type with one text for each value, such as numeric(20,0).',
    ];
  }
  if (identity === 'n' || (identity === 'i' && !table.isKeyIdentity)) {
    return [
      'has a replica identity that lacks its primary key',
      `Run ALTER TABLE ${sqlName} REPLICA IDENTITY DEFAULT.`,
    ];
  }
  if (!table.isReadable) return ['cannot be read by this role', `Run GRANT SELECT ON ${sqlName} TO the role.`];
  if (table.hasRowSecurity) return ['hides rows from this role by row-level security', 'Give the role BYPASSRLS.'];
  return undefined;
}

/** Checks the server and every table. It changes nothing. */
export async function describeTables(database: Database, configs: readonly TableConfig[]): Promise<SourceTable[]> {
  await assertCanReplicate(database);
  const tables: SourceTable[] = [];
  for (const config of configs) {
    const table = await describeTable(database, config);
    const twin = tables.find(({ oid }) => oid === table.oid);
    if (twin) throw config.place.error(`${table.sqlName} is also captured as ${twin.config.name}`, 'Keep one of them.');
    tables.push(table);
  }
  return tables;
}

async function assertCanReplicate(database: Database): Promise<void> {
  const [server] = await database.query<{ version: number; walLevel: string }>(
    'read the settings',
    `SELECT current_setting('server_version_num')::int / 10000 AS version, current_setting('wal_level') AS "walLevel"`,
  );
  const { version, walLevel } = server!;
  if (version < 14) throw new EvertError('DATABASE_REFUSED', `the server is Postgres ${version}`, 'Use 14 or later.');
  if (walLevel === 'logical') return;
  const fix = 'Run ALTER SYSTEM SET wal_level = logical, and restart Postgres.';
  throw new EvertError('DATABASE_REFUSED', `wal_level is ${walLevel}, so Postgres does not record rows' changes`, fix);
}

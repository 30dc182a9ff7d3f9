// Describes a table that the config names, from Postgres's catalog.
import { EvertError } from '../../base/errors.ts';
import { matchName, suggest } from '../../base/nearest.ts';
import type { OutboxConfig, TableConfig } from '../../config/config.ts';
import type { Place } from '../../config/place.ts';
import { type Database, FixableError, stateOf } from '../protocol/database.ts';
import { collationFacts } from './collations.ts';
import { encodingOf } from './encodings.ts';
import { fieldOf, otherNamesOf } from './field-names.ts';
import { assertPublishable, assertReadable, type ColumnFacts, type TableFacts, whyNotSent } from './refusals.ts';
import { restartError } from './restart-error.ts';
import { RowEncoder } from './row-encoder.ts';
import { hasOneText, TypeCatalog } from './type-catalog.ts';

export interface Published {
  readonly config: TableConfig | OutboxConfig;
  readonly oid: number;
  /** The name with its schema, quoted for SQL. */
  readonly sqlName: string;
  readonly isPartitioned: boolean;
  /** The OIDs of the table and of its partitions at every level. */
  readonly members: readonly number[];
  /** The tables that inherit from it, unless the config asks for its own rows only. */
  readonly children: readonly string[];
  /** Whether it needs a publication that sends generated columns. */
  readonly sendsGenerated?: boolean;
}

export interface SourceTable extends Published {
  readonly config: TableConfig;
  /** The names of the captured columns. */
  readonly columns: readonly string[];
  /** Their numbers in the table, which a rename leaves as they are. */
  readonly numbers: readonly number[];
  readonly excluded: readonly (readonly [name: string, number: number])[];
  /** Whether its text may be other than UTF-8. */
  readonly hasRawText: boolean;
  readonly textColumns: readonly string[];
  readonly keyNames: readonly string[];
  /** The generated columns that are neither captured nor excluded. */
  readonly generatedLeftOut: readonly string[];
  readonly encoder: RowEncoder;
}

export interface SourceOutbox extends Published {
  readonly config: OutboxConfig;
  /** The names of the two columns, as the table spells them. */
  readonly payload: string;
  readonly route: string | undefined;
}

export class MissingColumnError extends EvertError {
  /** The key of the config that names the column. */
  readonly list: string;

  constructor(
    place: Place,
    sqlName: string,
    readonly column: string,
    names: readonly string[],
  ) {
    super('BAD_CONFIG', `${place}: ${sqlName} has no column "${column}"`, suggest(column, names));
    this.list = String(place.path.findLast((step) => typeof step === 'string'));
  }
}

/** Selects the rows that Postgres streams for the table: those of its partitions, and none of a child that inherits. */
export function fromClause({ isPartitioned, sqlName }: Published): string {
  return isPartitioned ? `FROM ${sqlName}` : `FROM ONLY ${sqlName}`;
}

/** Defines `tree` as a table's OID and those of its partitions. Unlike pg_partition_tree, it waits for no lock. */
export function partitionTree(oid: string): string {
  return `tree (oid) AS (SELECT ${oid}::oid UNION ALL
    SELECT inhrelid FROM tree JOIN pg_inherits ON inhparent = tree.oid JOIN pg_class p ON p.oid = inhrelid AND p.relispartition)`;
}

/**
 * Holds for the index `i` that is a table's key: its primary key, or else the unique index that is its replica identity.
 * A partitioned table needs a primary key, because its new partitions do not inherit the identity.
 */
export const IS_KEY_INDEX = `(i.indisprimary OR i.indisreplident AND i.indisvalid
  AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = i.indrelid AND indisprimary)
  AND EXISTS (SELECT FROM pg_class WHERE oid = i.indrelid AND relkind = 'r'))`;

/** Selects from the lasting tables `child` that inherit from a table and are not its partitions. */
export function fromChildren(oid: string): string {
  return `FROM pg_inherits JOIN pg_class child ON child.oid = inhrelid
    WHERE inhparent = ${oid} AND NOT child.relispartition AND child.relpersistence <> 't'`;
}

const UNIQUE_INDEX = `
  SELECT jsonb_build_object('name', quote_ident(relname), 'nullable', nullable)
  FROM pg_index u JOIN pg_class named ON named.oid = u.indexrelid, LATERAL (SELECT array(
    SELECT quote_ident(attname) FROM pg_attribute
    WHERE attrelid = c.oid AND attnum = ANY(u.indkey[0:u.indnkeyatts - 1]) AND NOT attnotnull ORDER BY attnum) AS nullable) found
  WHERE u.indrelid = c.oid AND u.indisunique AND u.indimmediate AND u.indisvalid AND u.indpred IS NULL AND u.indexprs IS NULL
  ORDER BY cardinality(nullable), u.indnkeyatts, relname LIMIT 1`;

const TABLE_FACTS = `
  WITH RECURSIVE ${partitionTree('to_regclass($1)')}
  SELECT c.oid, format('%I.%I', n.nspname, c.relname) AS "sqlName", c.relkind AS kind, c.relpersistence AS persistence,
    c.relreplident AS identity, i.indisreplident AS "isKeyIdentity", i.indimmediate AS "isKeyImmediate",
    (${UNIQUE_INDEX}) AS "uniqueIndex",
    array(SELECT format('%s.%I', child.relnamespace::regnamespace, child.relname) ${fromChildren('c.oid')} ORDER BY 1) AS children,
    row_security_active(c.oid) AS "hasRowSecurity", quote_ident(current_user) AS role,
    getdatabaseencoding() = 'SQL_ASCII' AS "hasRawText",
    current_setting('server_version_num')::int / 10000 AS version
  FROM tree JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = c.relnamespace
    LEFT JOIN pg_index i ON i.indrelid = c.oid AND ${IS_KEY_INDEX}
  ORDER BY c.oid <> to_regclass($1), c.oid`;

const COLUMN_FACTS = `
  SELECT a.attname AS name, a.attnum AS number, a.atttypid AS "typeOid", a.atttypmod AS modifier,
    format_type(a.atttypid, a.atttypmod) AS "typeName", a.attgenerated <> '' AS "isGenerated", a.attgenerated = 'v' AS "isVirtual",
    has_column_privilege(a.attrelid, a.attnum, 'SELECT') AS "isReadable", ${collationFacts('a.attcollation')} AS collation,
    array_position(i.indkey[0:i.indnkeyatts - 1], a.attnum) AS "keyPosition"
  FROM pg_attribute a LEFT JOIN pg_index i ON i.indrelid = a.attrelid AND ${IS_KEY_INDEX}
  WHERE a.attrelid = $1 AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum`;

const TABLE_NAMES = `
  SELECT format('%I.%I', n.nspname, c.relname) AS "sqlName", c.relname AS name, n.nspname AS schema
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND n.nspname !~ '^(pg_|information_schema$)'
  ORDER BY n.nspname <> 'public', n.nspname, c.relname LIMIT 10000`;

const NO_PRIVILEGE = '42501';
const BAD_NAME = /^(42602|42601|0A000)$/;

export function listTables(database: Database): Promise<{ sqlName: string; name: string; schema: string }[]> {
  return database.query('list the tables', TABLE_NAMES);
}

/** Gives undefined for a table that has been dropped. */
export async function sqlNameOf(database: Database, tableOid: number): Promise<string | undefined> {
  const sql = `SELECT format('%s.%I', relnamespace::regnamespace, relname) AS name FROM pg_class WHERE oid = $1`;
  return (await database.query<{ name: string }>('look for a table', sql, [tableOid]))[0]?.name;
}

export function listColumns(database: Database, tableOid: number): Promise<ColumnFacts[]> {
  return database.query("describe a table's columns", COLUMN_FACTS, [tableOid]);
}

/** The table's own facts come first, and then its partitions'. */
async function findTree(database: Database, { from, place }: Published['config']): Promise<TableFacts[]> {
  const what = `describe table ${from}`;
  const tree = await database.query<TableFacts>(what, TABLE_FACTS, [from]).catch(async (error: unknown) => {
    // Some versions of Postgres throw for a name that is not well formed.
    if (BAD_NAME.test(stateOf(error))) return [];
    if (stateOf(error) !== NO_PRIVILEGE) throw error;
    const grant = `SELECT format('GRANT USAGE ON SCHEMA %I TO %I', (parse_ident($1))[1], current_user) AS sql`;
    const { sql } = await database.row<{ sql: string }>(what, grant, [from]);
    throw new FixableError('DATABASE_REFUSED', `${place}: this role may not use the schema of ${from}`, sql);
  });
  if (tree.length > 0) return tree;
  const names = (await listTables(database)).map(({ sqlName }) => sqlName);
  const fix = names.length > 0 ? suggest(from, names) : 'The database has no tables: check the URL.';
  throw new EvertError('NO_SUCH_TABLE', `${place.at('from')}: the database has no table ${from}`, fix);
}

async function describe(database: Database, config: Published['config']) {
  const tree = await findTree(database, config);
  const { oid, sqlName, kind } = tree[0]!;
  const all = await listColumns(database, oid);
  const key = all.filter(({ keyPosition }) => keyPosition !== null).sort((a, b) => a.keyPosition! - b.keyPosition!);
  const table = tree[0]!;
  const names = all.map(({ name }) => name);
  // One keyboard types an accent as a character of its own, and another as part of its letter.
  const composed = names.map((other) => other.normalize('NFC'));
  const indexOf = (name: string): number =>
    names.includes(name) ? names.indexOf(name) : composed.indexOf(matchName(name.normalize('NFC'), composed) ?? '');
  const find = (name: string, place: Place): ColumnFacts => {
    const spellings = config.kind === 'outbox' ? [name] : [name, ...otherNamesOf(config, name)];
    const index = spellings.map(indexOf).find((found) => found >= 0);
    if (index === undefined) throw new MissingColumnError(place, sqlName, name, names);
    return all[index]!;
  };
  const members = tree.map((member) => member.oid);
  const children = config.isOnly ? [] : table.children;
  return { tree, table, all, key, find, published: { oid, sqlName, isPartitioned: kind === 'p', members, children } };
}

export async function describeTable(database: Database, config: TableConfig): Promise<SourceTable> {
  const { tree, table, all, key, find, published } = await describe(database, config);
  const { place } = config;
  const named = config.columns?.map((name, index) => {
    const column = find(name, place.at('columns', index));
    const reason = whyNotSent(column, table.version);
    if (reason) throw place.at('columns', index).error(reason, 'Compute it in a join.');
    return column;
  });
  const sendsGenerated = named?.some(({ isGenerated }) => isGenerated) ?? false;
  assertPublishable(place, tree, all, key, sendsGenerated);
  const excluded = config.exclude.map((name, index) => find(name, place.at('exclude', index)));
  const unwanted = excluded.map(({ name }) => name);
  const keyNames = key.map(({ name }) => name);
  const keyLeftOut = keyNames.find((name) => unwanted.includes(name));
  if (keyLeftOut) throw place.at('exclude').error(`"${keyLeftOut}" is part of the key`, 'Take it off the list.');
  const isWanted = (column: ColumnFacts): boolean =>
    named?.includes(column) ?? !(column.isGenerated || unwanted.includes(column.name));
  const chosen = all.filter((column) => key.includes(column) || isWanted(column));
  const generatedLeftOut = all
    .filter((column) => column.isGenerated && !chosen.includes(column) && !unwanted.includes(column.name))
    .map(({ name }) => name);
  const types = await TypeCatalog.load(database, chosen);
  if (!chosen.every((use) => types.has(use))) throw restartError(`${table.sqlName} has just been altered`);
  const inexact = key.find((use) => !hasOneText(types.describe(use)));
  assertReadable(config, table, chosen, inexact);
  const columns = chosen.map((use, cell) => {
    const type = encodingOf(types.describe(use), types.delimiterOf(use));
    return { name: use.name, field: fieldOf(config, use.name), type, cell };
  });
  const textColumns = chosen.flatMap(({ name, typeName }) =>
    /^(text|citext|character[\w ]*(\(\d+\))?)$/.test(typeName) ? name : [],
  );
  const encoder = new RowEncoder(config.name, columns, keyNames, { generatedLeftOut, hasRawText: table.hasRawText });
  return {
    ...published,
    config,
    columns: chosen.map(({ name }) => name),
    numbers: chosen.map(({ number }) => number),
    excluded: excluded.map(({ name, number }) => [name, number]),
    hasRawText: table.hasRawText,
    textColumns,
    keyNames,
    generatedLeftOut,
    sendsGenerated,
    encoder,
  };
}

export async function describeOutbox(database: Database, config: OutboxConfig): Promise<SourceOutbox> {
  const { tree, all, key, find, published } = await describe(database, config);
  const { place, payload, route } = config;
  assertPublishable(place, tree, all, key, false);
  const column = (name: string, at: Place): string => {
    const found = find(name, at);
    if (found.isGenerated)
      throw at.error(`an outbox cannot use the generated column "${name}"`, 'Name a plain column.');
    return found.name;
  };
  return {
    ...published,
    config,
    payload: column(payload, place.at('payload')),
    route: route && column(route, place.at('route')),
  };
}

/** Refuses tables that overlap, because Postgres sends each row once, under one table's name. */
export function assertDisjoint(tables: readonly Published[]): void {
  const owners = new Map<number, Published>();
  for (const table of tables) {
    const twin = table.members.map((oid) => owners.get(oid)).find(Boolean);
    if (twin) {
      throw table.config.place.error(`${table.sqlName} is also captured as ${twin.config.name}`, 'Keep one of them.');
    }
    for (const oid of table.members) owners.set(oid, table);
  }
}

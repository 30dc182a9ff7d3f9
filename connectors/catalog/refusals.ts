// Why capturing a table would be wrong, or would harm the application.
import pg from 'pg';
import { type ErrorCode, EvertError } from '../../base/errors.ts';
import type { TableConfig } from '../../config/config.ts';
import type { Place } from '../../config/place.ts';
import { FixableError } from '../protocol/database.ts';
import type { TypeUse } from './type-catalog.ts';

export interface TableFacts {
  oid: number;
  sqlName: string;
  kind: string;
  persistence: string;
  identity: string;
  /** Whether the index that identifies its rows in the log is that of the key. */
  isKeyIdentity: boolean | null;
  isKeyImmediate: boolean | null;
  /** The unique index that is nearest to being a key. Its names are quoted for SQL. */
  uniqueIndex: { name: string; nullable: string[] } | null;
  /** The tables that inherit from it, quoted for SQL. Partitions are not among them. */
  children: string[];
  hasRowSecurity: boolean;
  /** Whether the database is SQL_ASCII, and so takes any bytes as text. */
  hasRawText: boolean;
  /** The connector's role, quoted for SQL. */
  role: string;
  /** The server's major version. */
  version: number;
}

export interface ColumnFacts extends TypeUse {
  name: string;
  number: number;
  typeName: string;
  isGenerated: boolean;
  isVirtual: boolean;
  isReadable: boolean;
  keyPosition: number | null;
}

const TABLE_CODES: readonly ErrorCode[] = [
  'NO_SUCH_TABLE',
  'TABLE_UNSUPPORTED',
  'TABLE_INCOMPATIBLE',
  'BREAKS_READER',
  'BAD_CONFIG',
];

/** Whether the error is about one table, and not about the server, the log or the registry. */
export function isTableFailure(error: unknown): error is EvertError {
  return error instanceof FixableError || (error instanceof EvertError && TABLE_CODES.includes(error.code));
}

function refusals(place: Place, { sqlName }: TableFacts) {
  const subject = `${place}: ${sqlName}`;
  return {
    refusal: (problem: string, fix: string) => new EvertError('TABLE_UNSUPPORTED', `${subject} ${problem}`, fix),
    fixable: (problem: string, sql: string, more?: string) =>
      new FixableError('TABLE_UNSUPPORTED', `${subject} ${problem}`, sql, more),
  };
}

const BREAKING = "so publishing it would break the application's updates";

/** Gives undefined for a column that Postgres can send. */
export function whyNotSent({ name, isGenerated, isVirtual }: ColumnFacts, version: number): string | undefined {
  if (isVirtual) return `Postgres does not send the virtual generated column "${name}"`;
  if (isGenerated && version < 18) return `Postgres does not send the generated column "${name}" before version 18`;
  return undefined;
}

function keylessError(place: Place, table: TableFacts): EvertError {
  const { sqlName, kind, identity, uniqueIndex } = table;
  const { refusal, fixable } = refusals(place, table);
  if (!uniqueIndex) {
    const harm = identity === 'f' ? 'so nothing tells its rows apart in a topic' : BREAKING;
    return refusal(`has no primary key, ${harm}`, 'Add a primary key.');
  }
  const { name, nullable } = uniqueIndex;
  if (kind === 'p') {
    const problem = `has no primary key, and a new partition would not inherit ${name} as its replica identity, ${BREAKING}`;
    return refusal(problem, 'Add a primary key.');
  }
  const actions = [...nullable.map((column) => `ALTER ${column} SET NOT NULL`), `REPLICA IDENTITY USING INDEX ${name}`];
  const lack = nullable.length > 0 ? `allows nulls in ${nullable.join(', ')}` : 'is not its replica identity';
  return fixable(
    `has no primary key, and its unique index ${name} ${lack}`,
    `ALTER TABLE ${sqlName} ${actions.join(', ')}`,
  );
}

/**
 * `tree` is the table and its partitions, each of which has its own replica identity. `sendsGenerated` says that the
 * publication will have the stored generated columns.
 */
export function assertPublishable(
  place: Place,
  tree: readonly TableFacts[],
  columns: readonly ColumnFacts[],
  key: readonly ColumnFacts[],
  sendsGenerated: boolean,
): void {
  const isUnsent = ({ isGenerated, isVirtual }: ColumnFacts): boolean => isVirtual || (isGenerated && !sendsGenerated);
  const generated = key.find(isUnsent);
  for (const table of tree) {
    const { sqlName, kind, identity } = table;
    const { refusal, fixable } = refusals(place, table);
    const resetIdentity = `ALTER TABLE ${sqlName} REPLICA IDENTITY DEFAULT`;
    if (kind !== 'r' && kind !== 'p') throw refusal('is not a table', 'Capture the tables that it is made from.');
    if (table.persistence !== 'p' && kind === 'r')
      throw fixable('is not logged, so its changes cannot be read', `ALTER TABLE ${sqlName} SET LOGGED`);
    if (key.length === 0) throw keylessError(place, table);
    if (table.isKeyImmediate === false) {
      const problem = 'has a deferrable primary key, under which two rows can have one key for a moment';
      throw refusal(problem, 'Make the key NOT DEFERRABLE.');
    }
    if (generated)
      throw refusal(
        `has the generated column "${generated.name}" in its key`,
        `Use a key of plain columns${table.version >= 18 ? ', or name it under columns' : ''}.`,
      );
    if (identity === 'n' || (identity === 'i' && !table.isKeyIdentity))
      throw fixable('has a replica identity that lacks its primary key', resetIdentity);
    if (identity === 'f' && table.version >= 18 && columns.some(isUnsent))
      throw fixable(`has a generated column in its replica identity, ${BREAKING}`, resetIdentity);
  }
}

/** `inexact` is a column of the key whose equal values can be printed in several ways. */
export function assertReadable(
  config: TableConfig,
  table: TableFacts,
  chosen: readonly ColumnFacts[],
  inexact: ColumnFacts | undefined,
): void {
  const { sqlName, role } = table;
  const { refusal, fixable } = refusals(config.place, table);
  if (inexact) {
    const fix = 'Use a type with one text for each value, such as numeric(20,0).';
    throw refusal(`has "${inexact.name}" of type ${inexact.typeName} in its key`, fix);
  }
  if (chosen.some(({ isReadable }) => !isReadable)) {
    const list = config.columns ? ` (${chosen.map(({ name }) => pg.escapeIdentifier(name)).join(', ')})` : '';
    throw fixable('cannot be read by this role', `GRANT SELECT${list} ON ${sqlName} TO ${role}`);
  }
  if (table.hasRowSecurity)
    throw fixable('hides rows from this role by row-level security', `ALTER ROLE ${role} BYPASSRLS`);
}

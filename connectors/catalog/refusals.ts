// Why capturing a table would be wrong, or would harm the application.
import pg from 'pg';
import { EvertError } from '../../base/errors.ts';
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
  isKeyIdentity: boolean | null;
  isKeyImmediate: boolean | null;
  hasRowSecurity: boolean;
  /** The connector's role, quoted for SQL. */
  role: string;
  /** The server's major version. */
  version: number;
}

export interface ColumnFacts extends TypeUse {
  name: string;
  typeName: string;
  isGenerated: boolean;
  isReadable: boolean;
  keyPosition: number | null;
}

function refusals(place: Place, { sqlName }: TableFacts) {
  const subject = `${place}: ${sqlName}`;
  return {
    refusal: (problem: string, fix: string) => new EvertError('TABLE_UNSUPPORTED', `${subject} ${problem}`, fix),
    fixable: (problem: string, sql: string, more?: string) =>
      new FixableError('TABLE_UNSUPPORTED', `${subject} ${problem}`, sql, more),
  };
}

/** `tree` is the table and its partitions, each of which has its own replica identity. */
export function assertPublishable(
  place: Place,
  tree: readonly TableFacts[],
  columns: readonly ColumnFacts[],
  key: readonly ColumnFacts[],
): void {
  const generated = key.find(({ isGenerated }) => isGenerated);
  const breaking = "so publishing it would break the application's updates";
  for (const table of tree) {
    const { sqlName, kind, identity } = table;
    const { refusal, fixable } = refusals(place, table);
    const resetIdentity = `ALTER TABLE ${sqlName} REPLICA IDENTITY DEFAULT`;
    if (kind !== 'r' && kind !== 'p') throw refusal('is not a table', 'Capture the tables that it is made from.');
    if (table.persistence !== 'p' && kind === 'r')
      throw fixable('is not logged, so its changes cannot be read', `ALTER TABLE ${sqlName} SET LOGGED`);
    if (key.length === 0) throw refusal(`has no primary key, ${breaking}`, 'Add a primary key.');
    if (table.isKeyImmediate === false) {
      const problem = 'has a deferrable primary key, under which two rows can have one key for a moment';
      throw refusal(problem, 'Make the key NOT DEFERRABLE.');
    }
    if (generated)
      throw refusal(`has the generated column "${generated.name}" in its key`, 'Use a key of plain columns.');
    if (identity === 'n' || (identity === 'i' && !table.isKeyIdentity))
      throw fixable('has a replica identity that lacks its primary key', resetIdentity);
    if (identity === 'f' && table.version >= 18 && columns.some(({ isGenerated }) => isGenerated))
      throw fixable(`has a generated column in its replica identity, ${breaking}`, resetIdentity);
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

import pg from 'pg';
import { type Database, FixableError } from '../protocol/database.ts';
import { type Published, sqlNameOf } from './source-table.ts';

interface PublicationState {
  oid: number;
  isOurs: boolean;
  hasOptions: boolean;
  sendsGenerated: boolean | null;
  /** The OIDs of the tables that are published whole, with no filter on rows or columns. */
  tables: number[];
  tableCount: number;
}

const OPTIONS = "publish = 'insert, update, delete, truncate', publish_via_partition_root = true";
const GENERATED_OPTION = 'publish_generated_columns = stored';

// Older versions of Postgres have no filters and send no generated columns, so those columns are read through JSON.
const STATE = `
  SELECT p.oid, pg_has_role(pubowner, 'USAGE') AS "isOurs",
    pubinsert AND pubupdate AND pubdelete AND pubtruncate AND (pubviaroot OR NOT $2) AS "hasOptions",
    to_jsonb(p) ->> 'pubgencols' = 's' AS "sendsGenerated",
    array(SELECT prrelid FROM pg_publication_rel r
      WHERE prpubid = p.oid AND to_jsonb(r) ->> 'prqual' IS NULL AND to_jsonb(r) ->> 'prattrs' IS NULL) AS tables,
    (SELECT count(*)::int FROM pg_publication_rel WHERE prpubid = p.oid) AS "tableCount"
  FROM pg_publication p WHERE pubname = $1`;

const RIGHTS = `
  SELECT has_database_privilege(current_database(), 'CREATE') AS "mayCreate",
    (SELECT bool_and(pg_has_role(relowner, 'USAGE')) IS NOT FALSE FROM pg_class WHERE oid = ANY($1)) AS "ownsTables"`;

const CANNOT_ADD = `
  SELECT FROM pg_publication p, pg_class c WHERE pubname = $1 AND c.oid = $2
    AND NOT EXISTS (SELECT FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid = c.oid)
    AND NOT (pg_has_role(pubowner, 'USAGE') AND pg_has_role(relowner, 'USAGE'))`;

/** Says which tables' changes Postgres sends to a connector. */
export class Publication {
  constructor(
    private readonly database: Database,
    readonly name: string,
  ) {}

  /** Gives undefined if the publication does not exist. */
  async oid(): Promise<number | undefined> {
    return (await this.state([]))?.oid;
  }

  async sendsGenerated(): Promise<boolean> {
    return (await this.state([]))?.sendsGenerated ?? false;
  }

  /** Throws if the publication lacks the table, and this role may not add it. */
  async assertMayAdd({ oid, sqlName, config }: Published): Promise<void> {
    if ((await this.database.query('read the rights', CANNOT_ADD, [this.name, oid])).length === 0) return;
    throw new FixableError(
      'DATABASE_REFUSED',
      `${config.place}: publication ${this.name} lacks ${sqlName}, and this role may not alter it`,
      `ALTER PUBLICATION ${pg.escapeIdentifier(this.name)} ADD TABLE ONLY ${sqlName}`,
      "Do so as the tables' owner.",
    );
  }

  /**
   * Gives the statements that would publish these tables. If this role may not run them, its error lists them.
   * The tables of `stoppedOids` stay published if they are, so that their changes can still be kept.
   */
  async plan(tables: readonly Published[], stoppedOids: readonly number[] = []): Promise<string[]> {
    const state = await this.state(tables);
    const name = pg.escapeIdentifier(this.name);
    const names = new Map(tables.map(({ oid, sqlName }) => [oid, sqlName]));
    for (const oid of stoppedOids) {
      const sqlName = state?.tables.includes(oid) && (await sqlNameOf(this.database, oid));
      if (sqlName) names.set(oid, sqlName);
    }
    const list = [...names.values()].map((sqlName) => `ONLY ${sqlName}`).join(', ');
    const lacksTables = tables.some(({ oid }) => !state?.tables.includes(oid));
    const hasOthers = state?.isOurs && names.size > 0 && state.tableCount > names.size;
    const statements: string[] = [];
    const needsGenerated = tables.some(({ sendsGenerated }) => sendsGenerated);
    const options = needsGenerated ? `${OPTIONS}, ${GENERATED_OPTION}` : OPTIONS;
    if (state) {
      // This comes first, because a table with a generated column in its identity cannot be updated without it.
      if (needsGenerated && !state.sendsGenerated)
        statements.push(`ALTER PUBLICATION ${name} SET (${GENERATED_OPTION})`);
      if (lacksTables || hasOthers) statements.push(`ALTER PUBLICATION ${name} SET TABLE ${list}`);
      if (!state.hasOptions) statements.push(`ALTER PUBLICATION ${name} SET (${OPTIONS})`);
    } else statements.push(`CREATE PUBLICATION ${name} ${list && `FOR TABLE ${list} `}WITH (${options})`);
    if (statements.length === 0) return statements;
    const oids = tables.map(({ oid }) => oid);
    const rights = await this.database.row<Record<'mayCreate' | 'ownsTables', boolean>>('read the rights', RIGHTS, [
      oids,
    ]);
    if (rights.ownsTables && (state ? state.isOurs : rights.mayCreate)) return statements;
    const problem = state
      ? `publication ${this.name} is not as the config needs it, and this role may not alter it`
      : `publication ${this.name} does not exist, and this role may not create it`;
    throw new FixableError('DATABASE_REFUSED', problem, statements.join('; '), "Do so as the tables' owner.");
  }

  /** Leaves a correct publication alone, so that a role which owns no table can use one that was made for it. */
  async ensure(tables: readonly Published[], stoppedOids: readonly number[]): Promise<void> {
    for (const sql of await this.plan(tables, stoppedOids)) await this.database.query(`run ${sql}`, sql);
  }

  async drop(): Promise<void> {
    const state = await this.state([]);
    const sql = `DROP PUBLICATION ${pg.escapeIdentifier(this.name)}`;
    if (state?.isOurs) await this.database.query('drop the publication', sql);
    else if (state)
      throw new FixableError(
        'DATABASE_REFUSED',
        `this role may not drop publication ${this.name}`,
        sql,
        'Do so as its owner.',
      );
  }

  private async state(tables: readonly Published[]): Promise<PublicationState | undefined> {
    const values = [this.name, tables.some(({ isPartitioned }) => isPartitioned)];
    return (await this.database.query<PublicationState>('look at the publication', STATE, values))[0];
  }
}

// The publication and the replication slot of a connector, which share one name.
import pg from 'pg';
import { digest } from '../../base/digest.ts';
import { EvertError } from '../../base/errors.ts';
import type { Names } from '../../log/names.ts';
import type { SourceTable } from './catalog.ts';
import type { Database } from './database.ts';
import { type Lsn, parseLsn } from './lsn.ts';

export interface SlotState {
  readonly confirmed: string | null;
  readonly isLost: boolean;
  /** How much write-ahead log the slot keeps on the server's disk. */
  readonly retainedBytes: number;
}

export class Slot {
  private constructor(
    private readonly database: Database,
    readonly name: string,
  ) {}

  /** Slots belong to the whole server, and their names to a small alphabet, so a digest keeps them apart. */
  static async of(database: Database, names: Names, connector: string): Promise<Slot> {
    const [row] = await database.query<{ name: string }>('name the slot', 'SELECT current_database() AS name');
    const readable = names.topic(connector).toLowerCase().replace(/\W/g, '_').slice(0, 40);
    return new Slot(database, `evert_${readable}_${digest([row!.name, names.namespace ?? '', connector], 8)}`);
  }

  async state(): Promise<SlotState | undefined> {
    const [state] = await this.database.query<SlotState>(
      'look at the slot',
      `SELECT confirmed_flush_lsn AS confirmed, wal_status IS NOT DISTINCT FROM 'lost' AS "isLost",
        coalesce(pg_current_wal_lsn() - restart_lsn, 0)::float8 AS "retainedBytes"
      FROM pg_replication_slots WHERE slot_name = $1`,
      [this.name],
    );
    return state;
  }

  /**
   * Throws unless the slot can give every change after the log's last cut.
   * `cut` is undefined when the log has never heard of the connector.
   */
  async assertFits(cut: { readonly lsn: string | null } | undefined): Promise<void> {
    const state = await this.state();
    const drop = `SELECT pg_drop_replication_slot('${this.name}')`;
    if (cut === undefined && state) {
      const fix = `If another deployment uses it, give this one a namespace. If its log was deleted, run ${drop}.`;
      throw new EvertError('SLOT_TAKEN', `slot ${this.name} exists, and this log has no word of it`, fix);
    }
    if (!cut?.lsn) return;
    // Postgres would skip the gap to a re-created slot without a word.
    if (state?.confirmed && !state.isLost && parseLsn(state.confirmed) <= parseLsn(cut.lsn)) return;
    const fate = !state ? 'is gone' : state.isLost ? 'has been invalidated' : 'has been re-created or moved on';
    throw new EvertError(
      'SLOT_LOST',
      `slot ${this.name} ${fate}, so the changes after ${cut.lsn} cannot be read`,
      `${state ? `Run ${drop}. ` : ''}Give the connector a new name: it then copies its tables into the same topics again.`,
    );
  }

  /** Waits for the transactions that are open. */
  async ensure(): Promise<Lsn> {
    const create = `SELECT pg_create_logical_replication_slot($1, 'pgoutput')`;
    if (!(await this.state())) await this.database.query('create the slot', create, [this.name]);
    const { confirmed } = (await this.state())!;
    if (confirmed) return parseLsn(confirmed);
    throw new EvertError('DATABASE_UNREACHABLE', `slot ${this.name} is still being created`, 'End long transactions.');
  }

  /** The OIDs of the tables that are published, or undefined when there is no publication. */
  async published(): Promise<number[] | undefined> {
    const [publication] = await this.database.query<{ tables: number[] }>(
      'look at the publication',
      'SELECT array(SELECT prrelid FROM pg_publication_rel WHERE prpubid = p.oid) AS tables FROM pg_publication p WHERE pubname = $1',
      [this.name],
    );
    return publication?.tables;
  }

  /** Changes nothing when the publication is right, so that a role which owns no table can use one made for it. */
  async publish(tables: readonly SourceTable[]): Promise<void> {
    const published = await this.published();
    if (published?.length === tables.length && tables.every(({ oid }) => published.includes(oid))) return;
    const name = pg.escapeIdentifier(this.name);
    const list = tables.map(({ sqlName }) => `ONLY ${sqlName}`).join(', ');
    const sql = published
      ? `ALTER PUBLICATION ${name} SET TABLE ${list}`
      : `CREATE PUBLICATION ${name} FOR TABLE ${list}`;
    await this.database.query(`run ${sql}`, sql);
  }
}

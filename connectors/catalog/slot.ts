// The replication slot of a connector. Its publication has the same name.
import { digest } from '../../base/digest.ts';
import { EvertError } from '../../base/errors.ts';
import { formatMegabytes } from '../../base/format.ts';
import type { ConnectorConfig } from '../../config/config.ts';
import type { Names } from '../../coordination/names.ts';
import type { Database } from '../protocol/database.ts';
import { parseLsn } from '../protocol/lsn.ts';
import { Publication } from './publication.ts';

/** The fields of a connector's cut that say where it is in its slot. */
interface StoredPosition {
  readonly lsn: string | null;
  /** The OID of the publication that the slot began with. */
  readonly publication?: number;
}

export interface SlotState {
  readonly confirmed: string | null;
  readonly serverLsn: string;
  readonly isLost: boolean;
  readonly isActive: boolean;
  /** How much write-ahead log the slot keeps on the server's disk. */
  readonly retainedBytes: number;
  /** How much more it may keep before Postgres invalidates it. It is null where there is no limit. */
  readonly spareBytes: number | null;
}

// Later versions of Postgres have more reasons to invalidate a slot, in a column that earlier ones lack.
const STATE = `
  SELECT confirmed_flush_lsn AS confirmed, pg_current_wal_insert_lsn() AS "serverLsn", active AS "isActive",
    wal_status IS NOT DISTINCT FROM 'lost' OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL AS "isLost",
    coalesce(pg_current_wal_lsn() - restart_lsn, 0)::float8 AS "retainedBytes", safe_wal_size::float8 AS "spareBytes"
  FROM pg_replication_slots s WHERE slot_name = $1`;

const FAILOVER_VERSION = 17;

export class Slot {
  readonly publication: Publication;

  private constructor(
    private readonly database: Database,
    private readonly config: ConnectorConfig,
    readonly name: string,
    private readonly version: number,
  ) {
    this.publication = new Publication(database, name);
  }

  /** All databases of a server share the slots' names, which allow few characters, so a digest keeps them apart. */
  static async of(database: Database, names: Names, config: ConnectorConfig): Promise<Slot> {
    const { name, version } = await database.row<{ name: string; version: number }>(
      'name the slot',
      `SELECT current_database() AS name, current_setting('server_version_num')::int / 10000 AS version`,
    );
    const readable = names.topic(config.name).toLowerCase().replace(/\W/g, '_').slice(0, 40);
    const suffix = digest([name, names.namespace ?? '', config.name], 8);
    return new Slot(database, config, `evert_${readable}_${suffix}`, version);
  }

  async state(): Promise<SlotState | undefined> {
    return (await this.database.query<SlotState>('look at the slot', STATE, [this.name]))[0];
  }

  /** Gives undefined while the slot's size is no cause for concern. */
  warning({ retainedBytes, spareBytes }: SlotState): string | undefined {
    const keeps = `slot ${this.name} keeps ${formatMegabytes(retainedBytes)} of write-ahead log`;
    if (spareBytes !== null && spareBytes < retainedBytes / 4)
      return `${keeps}, and Postgres invalidates it after ${formatMegabytes(Math.max(0, spareBytes))} more`;
    if (retainedBytes <= this.config.slotWarningBytes) return undefined;
    return `${keeps}: its connector is stopped or behind, or a transaction has long been open`;
  }

  /**
   * Throws unless the slot can give every change after the log's last cut.
   * `cut` is undefined if the connector has never committed to this log.
   */
  async assertFits(cut: StoredPosition | undefined): Promise<void> {
    const state = await this.state();
    const recover = `evert connector recover ${this.config.name}`;
    if (cut === undefined && state) {
      const fix = `If another deployment uses it, give this one a namespace. If its log was deleted, run \`${recover} --force\`.`;
      throw new EvertError('SLOT_TAKEN', `slot ${this.name} exists, and this log has no record of it`, fix);
    }
    const loss = cut?.lsn && (await this.lossOf(state, cut));
    if (!loss) return;
    const fix = `Run \`${recover}\`, which makes a new slot and copies the tables again.`;
    throw new EvertError('SLOT_LOST', `${loss}, so the changes after ${cut.lsn} cannot be read`, fix);
  }

  /** Waits for the transactions that are open, and returns where the slot begins. */
  async create(): Promise<string> {
    const failover = this.version >= FAILOVER_VERSION ? ', failover => true' : '';
    const sql = `SELECT lsn FROM pg_create_logical_replication_slot($1, 'pgoutput'${failover})`;
    return (await this.database.row<{ lsn: string }>('create the slot', sql, [this.name])).lsn;
  }

  /**
   * Drops the slot only if it is still in the state `seen`. The log's fence does not reach Postgres, so read that state
   * first and commit second. A slot that a successor has made since then has another position, and is left alone.
   */
  async drop(seen: SlotState | undefined): Promise<void> {
    const sql = `SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
      WHERE slot_name = $1 AND confirmed_flush_lsn IS NOT DISTINCT FROM $2::pg_lsn`;
    if (seen) await this.database.query('drop the slot', sql, [this.name, seen.confirmed]);
  }

  private async lossOf(
    state: SlotState | undefined,
    { lsn, publication }: StoredPosition,
  ): Promise<string | undefined> {
    const slot = `slot ${this.name}`;
    if (!state) return `${slot} is gone`;
    if (state.isLost) return `${slot} has been invalidated`;
    // Postgres would skip the changes between the two LSNs, and report no error.
    if (!state.confirmed || parseLsn(state.confirmed) > parseLsn(lsn!))
      return `${slot} has been re-created or moved on`;
    if (parseLsn(state.serverLsn) < parseLsn(lsn!)) return 'the database has gone back to an earlier state';
    return publication === (await this.publication.oid()) ? undefined : `publication ${this.name} has been dropped`;
  }
}

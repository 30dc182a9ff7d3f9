// Questions about a connector's database that change nothing.
import type { ConnectorConfig } from '../../config/config.ts';
import type { ConnectorCut } from '../../log/cuts.ts';
import type { Site } from '../../log/site.ts';
import { describeTables, type SourceTable } from './catalog.ts';
import { Database } from './database.ts';
import { parseLsn } from './lsn.ts';
import { Slot } from './slot.ts';

/** Throws what would stop the connector from starting. */
export function checkConnector(site: Site, config: ConnectorConfig): Promise<SourceTable[]> {
  return Database.use(config.url, {}, async (database) => {
    const tables = await describeTables(database, config.tables);
    const latest = await site.feed<ConnectorCut>(config).refresh(site.log);
    // An owner at work moves the slot on between our two looks.
    if (!site.hasOwner(config, latest))
      await (await Slot.of(database, site.names, config.name)).assertFits(latest?.cut);
    return tables;
  });
}

export function slotSize(
  site: Site,
  config: ConnectorConfig,
): Promise<{ name: string; retainedBytes: number } | undefined> {
  return Database.use(config.url, {}, async (database) => {
    const slot = await Slot.of(database, site.names, config.name);
    const state = await slot.state();
    return state && { name: slot.name, retainedBytes: state.retainedBytes };
  });
}

/** Makes the test of whether a cut covers all that the database has committed by now, and so every earlier event. */
export async function coversPresent(config: ConnectorConfig): Promise<(cut: ConnectorCut) => boolean> {
  const [present] = await Database.use(config.url, {}, (database) =>
    database.query<{ lsn: string; time: Date }>(
      'read the position',
      'SELECT pg_current_wal_insert_lsn() AS lsn, now() AS time',
    ),
  );
  return ({ lsn, timeMs, tables }) =>
    lsn !== null &&
    timeMs > present!.time.getTime() &&
    parseLsn(lsn) > parseLsn(present!.lsn) &&
    config.tables.every(({ topic }) => tables[topic]?.snapshot);
}

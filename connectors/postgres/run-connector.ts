import { formatCount, PROGRESS_EVERY_MS } from '../../base/logger.ts';
import type { Reading } from '../../base/metrics.ts';
import { every, pause } from '../../base/time.ts';
import type { ConnectorConfig } from '../../config/config.ts';
import { Claim } from '../../log/claim.ts';
import type { ConnectorCut } from '../../log/cuts.ts';
import { FETCH_WAIT_MS } from '../../log/log.ts';
import type { Site } from '../../log/site.ts';
import type { Registry } from '../../schema/registry.ts';
import type { Capture } from './capture.ts';
import { Changes } from './changes.ts';
import { Database } from './database.ts';
import { parseLsn } from './lsn.ts';
import { Replication } from './replication.ts';
import { Slot } from './slot.ts';
import { snapshotTables } from './snapshot.ts';
import { type ConnectorParts, startCapture } from './start.ts';

/** A trickle of changes is gathered for this long, because a commit costs the same whatever it holds. */
const LINGER_MS = 25;
/** More rows than this between two reports are a backlog, whose progress is worth a line. */
const BACKLOG_ROWS = 20_000;

/** Captures a database's tables until `stop` aborts. */
export function runConnector(
  site: Site,
  registry: Registry,
  config: ConnectorConfig,
  stop: AbortSignal,
): Promise<void> {
  return Claim.hold<ConnectorCut>(site, config, stop, (claim) =>
    Database.use(config.url, { signal: claim.signal }, async (database) => {
      const slot = await Slot.of(database, site.names, config.name);
      const parts = { site, registry, config, claim, database, slot };
      const capture = await startCapture(parts);
      try {
        const uncopied = capture.tables.filter((table) => !capture.cutOf(table).snapshot);
        if (uncopied.length > 0) await snapshotTables(config.url, capture, uncopied);
        await claim.settle();
        const changes = new Changes(capture, slot.name);
        const labels = { connector: config.name };
        const readings = (): Reading[] => [
          { name: 'evert_connector_changes_total', labels, value: changes.count },
          { name: 'evert_connector_watermark_age_seconds', labels, value: (Date.now() - claim.cut!.timeMs) / 1000 },
        ];
        await site.metrics.during(readings, () => stream(parts, capture, changes));
      } finally {
        capture.close();
      }
    }),
  );
}

async function stream(parts: ConnectorParts, capture: Capture, changes: Changes): Promise<void> {
  const { config, claim, slot } = parts;
  // From the committed cut alone: Postgres may discard whatever has been confirmed.
  const replication = new Replication(config.url, slot.name, () => parseLsn(claim.cut!.lsn!));
  const ending = new AbortController();
  const heartbeats = sendHeartbeats(parts, ending.signal);
  heartbeats.catch(() => ending.abort());
  capture.log(`streaming from slot ${slot.name}`);
  try {
    for (let isReportDue = every(PROGRESS_EVERY_MS), reported = 0; !claim.signal.aborted && !ending.signal.aborted; ) {
      const messages = await replication.take(FETCH_WAIT_MS);
      if (messages.length > 0) await changes.store(messages);
      if (!replication.isFull) await pause(LINGER_MS, claim.signal);
      if (!isReportDue()) continue;
      if (changes.count - reported > BACKLOG_ROWS) capture.log(`${formatCount(changes.count)} changes captured so far`);
      reported = changes.count;
    }
    await claim.settle();
  } finally {
    ending.abort();
    await replication.close();
  }
  await heartbeats;
}

/** A heartbeat is a transaction, so it has a commit time, and moves the cut and the slot on while the tables are idle. */
async function sendHeartbeats({ database, slot, config }: ConnectorParts, signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    await database.query('write a heartbeat', `SELECT pg_logical_emit_message(true, $1, '')`, [slot.name]);
    await pause(config.heartbeatMs, signal);
  }
}

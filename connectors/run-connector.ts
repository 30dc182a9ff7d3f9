import { hasCode } from '../base/errors.ts';
import { formatCount } from '../base/format.ts';
import { PROGRESS_EVERY_MS } from '../base/logger.ts';
import type { Reading } from '../base/metrics.ts';
import { TaskGroup } from '../base/tasks.ts';
import { every, pause, SECOND_MS } from '../base/time.ts';
import type { ConnectorConfig } from '../config/config.ts';
import type { PartContext } from '../coordination/context.ts';
import { Lease } from '../coordination/lease.ts';
import type { Ledger } from '../coordination/ledger.ts';
import { FETCH_WAIT_MS } from '../log/log.ts';
import type { Registry } from '../schema/registry.ts';
import type { Capture } from './capture.ts';
import type { CaptureCut } from './capture-cut.ts';
import * as chores from './catalog/monitors.ts';
import { Slot } from './catalog/slot.ts';
import { Database } from './protocol/database.ts';
import { parseLsn } from './protocol/lsn.ts';
import { Replication } from './protocol/replication.ts';
import { type Request, requestsOf } from './requests.ts';
import { startCapture } from './start.ts';
import { ChangeStream } from './writing/change-stream.ts';

/** A trickle of changes is gathered for this long, because a commit costs the same whatever it holds. */
const LINGER_MS = 25;
/** More rows than this between two reports are a backlog, whose progress is worth a line. */
const BACKLOG_ROWS = 20_000;
const MIRRORS_SAVED_EVERY_MS = 30 * SECOND_MS;

/** Gives the connector with those of these topics' tables that its config file has gained since it was read. */
export type Widen = (topics: readonly string[]) => ConnectorConfig;

/** Captures a database's tables until `stop` aborts. */
export function runConnector(
  context: PartContext,
  registry: Registry,
  given: ConnectorConfig,
  widen: Widen,
  stop: AbortSignal,
): Promise<void> {
  return Lease.hold<CaptureCut>(context, given, stop, (lease) =>
    Database.use(given.url, { signal: lease.signal }, async (database) => {
      const requests = requestsOf(context, given.name);
      await requests.create();
      await requests.refresh();
      const asked = requests.entries.slice(lease.cut?.requests).map(({ topic }) => topic);
      const config = widen([...Object.keys(lease.cut?.tables ?? {}), ...asked]);
      const slot = await Slot.of(database, context.names, config);
      const capture = await startCapture({ context, registry, config, lease, database, slot });
      try {
        await capture.reopenMirrors();
        await serve(capture, requests);
      } finally {
        capture.close();
      }
    }),
  );
}

function serve(capture: Capture, requests: Ledger<Request>): Promise<void> {
  const { context, config, lease } = capture.parts;
  const changes = new ChangeStream(capture);
  let retainedBytes = 0;
  const reading = (name: Reading['name'], value: number, more = {}): Reading => ({
    name,
    labels: { connector: config.name, ...more },
    value,
  });
  const readings = (): Reading[] => [
    reading('evert_connector_changes_total', changes.count),
    reading('evert_connector_dead_letters_total', capture.router.deadLetterCount),
    reading('evert_connector_watermark_age_seconds', (Date.now() - lease.cut!.timeMs) / SECOND_MS),
    reading('evert_connector_slot_retained_bytes', retainedBytes),
    ...capture.tables.flatMap((table) => {
      const { copy } = capture.cutOf(table);
      return copy ? reading('evert_connector_copied_rows', copy.rows, { table: table.source.config.name }) : [];
    }),
  ];
  const onSize = (bytes: number): void => {
    retainedBytes = bytes;
  };
  const run = (tasks: TaskGroup): Promise<void> => {
    // Stopping cuts a chore short wherever it is.
    const start = (chore: (signal: AbortSignal) => Promise<void>): void =>
      void tasks.start((signal) =>
        chore(signal).catch((error: unknown) => (signal.aborted ? undefined : Promise.reject(error))),
      );
    start((signal) => chores.sendHeartbeats(capture, signal));
    start((signal) => requests.follow(signal));
    start((signal) => chores.takeRequests(capture, requests, requests.entries.length, signal));
    start((signal) => chores.copyTables(capture, ({ copy }) => copy !== undefined, signal));
    // Apart from the snapshots, so that a repair need not wait for one.
    start((signal) => chores.copyTables(capture, ({ copy, wanted }) => !copy && wanted !== undefined, signal));
    start((signal) => chores.watchTables(capture, signal));
    start((signal) => chores.watchOutboxes(capture, signal));
    start((signal) => chores.watchSlot(capture, onSize, signal));
    return stream(capture, changes, tasks.signal);
  };
  return context.metrics.during(readings, () => TaskGroup.run(lease.signal, run));
}

async function stream(capture: Capture, changes: ChangeStream, signal: AbortSignal): Promise<void> {
  const { config, lease, slot } = capture.parts;
  // From the committed cut alone: Postgres may discard whatever has been confirmed.
  const replication = new Replication(config.url, slot.name, () => parseLsn(lease.cut!.lsn!));
  const [isReportDue, isSaveDue] = [every(PROGRESS_EVERY_MS), every(MIRRORS_SAVED_EVERY_MS)];
  capture.log(`streaming from slot ${slot.name}`);
  try {
    for (let reported = 0; !signal.aborted; ) {
      const messages = await replication.take(FETCH_WAIT_MS);
      if (messages.length > 0) await changes.store(messages);
      if (isSaveDue()) await capture.saveMirrors();
      if (!replication.isFull) await pause(LINGER_MS, signal);
      if (!isReportDue()) continue;
      if (changes.count - reported > BACKLOG_ROWS) capture.log(`${formatCount(changes.count)} changes captured so far`);
      reported = changes.count;
    }
    await lease.settle();
    await capture.saveMirrors();
  } catch (error) {
    // Postgres's own words for a lost slot do not say what to do.
    if (hasCode(error, 'DATABASE_REFUSED')) await slot.assertFits(lease.cut);
    throw error;
  } finally {
    await replication.close();
  }
}

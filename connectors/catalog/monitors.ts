// What a connector does beside streaming. Each chore runs until the signal aborts.

import { every, MINUTE_MS, pause, SECOND_MS } from '../../base/time.ts';
import { tuning } from '../../base/tuning.ts';
import type { Ledger } from '../../coordination/ledger.ts';
import type { Capture } from '../capture.ts';
import { type CapturedTable, withRereads, withSnapshot } from '../capture-cut.ts';
import { Database } from '../protocol/database.ts';
import type { Request } from '../requests.ts';
import { copyTable } from '../snapshots/table-snapshot.ts';
import { restartError, survey } from '../survey.ts';
import { readFacts, readFingerprints } from './shape.ts';

const SLOT_EVERY_MS = 5 * SECOND_MS;
const REQUESTS_POLL_MS = 200;

export async function sendHeartbeats({ marks, parts }: Capture, signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    await marks.beat(parts.database);
    await pause(parts.config.heartbeatMs, signal);
  }
}

/** Reads one table at a time, of those that `isChosen` picks. */
export async function copyTables(
  capture: Capture,
  isChosen: (cut: CapturedTable) => boolean,
  signal: AbortSignal,
): Promise<void> {
  signal.addEventListener('abort', () => capture.work.ring());
  while (!signal.aborted) {
    const table = capture.tables.find((other) => !other.overlap && isChosen(capture.cutOf(other)));
    await (table ? copyTable(capture, table, signal) : capture.work.wait(tuning.catalogCheckEveryMs));
  }
}

export async function watchTables(capture: Capture, signal: AbortSignal): Promise<void> {
  const { database, slot, config } = capture.parts;
  while (!signal.aborted) {
    const fingerprints = await readFingerprints(database, slot.name, config.tables);
    for (const [index, table] of capture.tables.entries()) {
      const { shape, changesSchemaId } = capture.cutOf(table);
      const isKnown = shape.fingerprint === fingerprints[index] && (!table.changes || changesSchemaId !== undefined);
      // A table that is being read is looked at with each chunk.
      if (isKnown || table.overlap) continue;
      await Database.use(config.url, { signal }, (own) => survey(capture, own, table, signal));
    }
    await pause(tuning.catalogCheckEveryMs, signal);
  }
}

export async function watchOutboxes({ parts, router }: Capture, signal: AbortSignal): Promise<void> {
  const { database, slot, config } = parts;
  while (!signal.aborted && router.sources.length > 0) {
    const facts = await readFacts(database, slot.name, config.outboxes);
    const gone = router.sources.find(({ oid }, index) => facts[index]!.origin !== oid || !facts[index]!.membership);
    if (gone)
      throw restartError(
        `outbox ${gone.sqlName} has been replaced or unpublished, so rows inserted just now give no events`,
      );
    await pause(tuning.catalogCheckEveryMs, signal);
  }
}

export async function watchSlot(capture: Capture, onSize: (bytes: number) => void, signal: AbortSignal): Promise<void> {
  const { slot } = capture.parts;
  for (const isWarningDue = every(MINUTE_MS, { first: true }); !signal.aborted; await pause(SLOT_EVERY_MS, signal)) {
    const state = await slot.state();
    const warning = state && slot.warning(state);
    onSize(state?.retainedBytes ?? 0);
    if (warning && isWarningDue()) capture.log(`warning: ${warning}`);
  }
}

/** Requests from `firstNew` on were made since the config was read. */
export async function takeRequests(
  capture: Capture,
  requests: Ledger<Request>,
  firstNew: number,
  signal: AbortSignal,
): Promise<void> {
  while (!signal.aborted) {
    const number = capture.draft.requests;
    const { topic, keys, rowsPerSecond } = requests.entries[number] ?? {};
    const table = capture.tables.find(({ outbox }) => outbox.topic === topic);
    if (topic === undefined || (keys && table && capture.cutOf(table).wanted)) {
      await pause(REQUESTS_POLL_MS, signal);
      continue;
    }
    if (!table && number >= firstNew) throw restartError(`there is a request for ${topic}, which is not captured yet`);
    if (table) capture.amend(table, (cut) => (keys ? withRereads(cut, keys) : withSnapshot(cut, rowsPerSecond)));
    capture.draft = { ...capture.draft, requests: number + 1 };
  }
}

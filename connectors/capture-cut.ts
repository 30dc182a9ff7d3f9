// The stored form of a connector's cut: what it keeps for itself, beside what its readers rely on.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { FOREVER_MS } from '../base/time.ts';
import type { ConnectorCut, TableCut } from '../coordination/cuts.ts';
import type { Shape } from './catalog/shape.ts';
import { parseLsn } from './protocol/lsn.ts';

/** How far a table's snapshot has come. */
export interface Snapshot {
  /** A snapshot that starts over gets a new id. */
  readonly id: string;
  readonly rows: number;
  readonly rowsPerSecond?: number;
  /** The topic's end offsets when the snapshot began. A key with no later record has gone from the table. */
  readonly since?: readonly number[];
  /** The key of the last row that has been written. */
  readonly after?: string;
  /** True once every row has been written, and only the tombstones of vanished keys are left to write. */
  readonly isRead?: boolean;
}

export interface CapturedTable extends TableCut {
  readonly shape: Shape;
  /** Changes that committed before this LSN belong to an earlier table of the same name, or to an earlier key. */
  readonly fromLsn: string;
  /** The snapshot that is due or under way. */
  readonly copy?: Snapshot;
  /** The keys whose rows must be reread from the table. */
  readonly wanted?: readonly string[];
}

export interface CaptureCut extends ConnectorCut {
  readonly tables: Readonly<Record<string, CapturedTable>>;
  /** The OID of the publication that the slot began with. */
  readonly publication?: number;
  /** How many entries of the connector's ledger of requests have been accepted. */
  readonly requests: number;
}

/** Every cut repeats the keys to reread, so their text is limited to this many characters for each table. */
export const REREAD_LENGTH_MAX = 32_000;

export function newCut(): CaptureCut {
  return { captureId: randomUUID(), lsn: null, timeMs: 0, tables: {}, requests: 0 };
}

/** Whether the table has a snapshot or rereads to finish. */
export function isBusy({ copy, wanted }: CapturedTable): boolean {
  return copy !== undefined || wanted !== undefined;
}

/** Checks what holds for every cut, whether it has just been loaded or is about to be committed. */
export function assertSoundCut({ lsn, resume, tables }: CaptureCut): void {
  if (resume) {
    assert(lsn !== null, 'the cut has a resume point and no slot');
    assert(parseLsn(resume.commitLsn) >= parseLsn(lsn), "the resume point lies before the cut's LSN");
  }
  for (const [topic, { copy: snapshot, isLoaded, unknown }] of Object.entries(tables)) {
    if (snapshot) {
      assert(snapshot.since || snapshot.rows === 0, `the snapshot of ${topic} has rows and no start offsets`);
      continue;
    }
    assert(isLoaded, `${topic} is not loaded, and has no snapshot to load it`);
    const hasOpenSpan = unknown.some(([, untilMs]) => untilMs === FOREVER_MS);
    assert(!hasOpenSpan, `${topic} has an open unknown span, and no snapshot to close it`);
  }
}

/**
 * Checks two successive cuts of a connector that is streaming. It leaves the offsets out, because the log gives them,
 * and they start over in a topic that is re-created.
 */
export function assertCutAdvances(previous: CaptureCut, next: CaptureCut): void {
  assert(next.captureId === previous.captureId, "the cut's capture id has changed");
  assert(parseLsn(next.lsn!) >= parseLsn(previous.lsn!), "the cut's LSN has gone back");
  assert(next.timeMs >= previous.timeMs, "the cut's watermark has gone back");
  assert(next.requests >= previous.requests, "the cut's count of requests has gone back");
}

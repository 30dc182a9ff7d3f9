import type { Fetched, Position, ReadableLog, Reader } from './log.ts';
import { positionsOf, requireRanges } from './offsets.ts';
import { RecordCursor } from './record-cursor.ts';

export interface ScanRange {
  readonly from: readonly number[];
  /** Without it, the scan follows the topic until the signal aborts. */
  readonly until?: readonly number[];
  readonly signal?: AbortSignal;
}

/** The wait is long, so that following an idle topic costs next to nothing. */
const LONG_POLL_MS = 5000;

/**
 * A long poll that returns nothing once the signal aborts. Close the reader then, since its fetch is still under way.
 */
export function longPoll(
  reader: Reader,
  positions: readonly Position[],
  signal?: AbortSignal,
  waitMs = LONG_POLL_MS,
): Promise<Fetched[]> {
  return new Promise((resolve, reject) => {
    const giveUp = (): void => resolve([]);
    if (signal?.aborted) return giveUp();
    signal?.addEventListener('abort', giveUp);
    reader
      .fetch(positions, waitMs)
      .then(resolve, reject)
      .finally(() => signal?.removeEventListener('abort', giveUp));
  });
}

/** Reads every partition of a topic. The last fetch of a partition may reach past `until`. */
export async function* scan(
  log: ReadableLog,
  topic: string,
  { from, until, signal }: ScanRange,
): AsyncGenerator<Fetched> {
  const reader = log.reader();
  const offsets = [...from];
  try {
    while (!signal?.aborted) {
      const behind = positionsOf(topic, offsets).filter(
        ({ partition, offset }) => !until || offset < until[partition]!,
      );
      if (behind.length === 0) return;
      for (const fetched of await longPoll(reader, behind, signal)) {
        offsets[fetched.partition] = fetched.next;
        yield fetched;
      }
    }
  } finally {
    reader.close();
  }
}

/** Reads all that the topic holds now. */
export async function* scanAll(log: ReadableLog, topic: string, signal?: AbortSignal): AsyncGenerator<Fetched> {
  const ranges = await requireRanges(log, topic);
  yield* scan(log, topic, { from: ranges.map(({ start }) => start), until: ranges.map(({ end }) => end), signal });
}

/** Reads the topic, because its offsets cannot tell: aborted transactions and markers take up offsets too. */
export async function hasRecords(log: ReadableLog, topic: string): Promise<boolean> {
  for await (const fetched of scanAll(log, topic)) if (new RecordCursor(fetched).next()) return true;
  return false;
}

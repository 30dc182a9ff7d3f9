// Lists the records that a part could not process, and sends them through again.

import assert from 'node:assert/strict';
import type { Span } from '../base/bytes.ts';
import { EvertError } from '../base/errors.ts';
import type { PartConfig, StageConfig } from '../config/config.ts';
import type { PartContext } from '../coordination/context.ts';
import { Lease } from '../coordination/lease.ts';
import { HEADER, headerValues } from '../log/headers.ts';
import type { Fetched } from '../log/log.ts';
import { RecordBatchBuilder } from '../log/record-batch-builder.ts';
import { RecordCursor } from '../log/record-cursor.ts';
import { scan } from '../log/scan.ts';
import { partKindOf } from '../pipeline/kinds.ts';

export interface DeadLetter {
  /** Its offset in the dead-letter topic. */
  readonly offset: number;
  /**
   * Where the record was read, as `TOPIC/PARTITION/OFFSET` or `OUTBOX/LSN/CHANGE`. A join of tables gives its base
   * topic.
   */
  readonly position: string;
  readonly reason: string;
  readonly time: string;
  readonly key: string | null;
  /** The record's bytes, in base64. */
  readonly value: string | null;
}

/** The dead letters below this offset have been sent through again. */
interface RetryCut {
  readonly offset: number;
}

function lastHeader({ headers }: RecordCursor, name: Span): string {
  return headerValues(headers, name).at(-1) ?? '';
}

/** Reads the dead letters that the cut has not passed, up to the topic's present end. */
async function* scanPending(
  context: PartContext,
  topic: string,
  cut: RetryCut | undefined,
  signal: AbortSignal,
  newest = Infinity,
): AsyncGenerator<Fetched> {
  const [range] = (await context.log.ranges(topic)) ?? [];
  if (!range) return;
  for await (const fetched of scan(context.log, topic, {
    from: [Math.max(cut?.offset ?? range.start, range.end - newest)],
    until: [range.end],
    signal,
  }))
    yield { ...fetched, next: Math.min(range.end, fetched.next) };
  signal.throwIfAborted();
}

/** Yields the dead letters that have not been sent through again, a fetch at a time. */
export async function* listDeadLetters(
  context: PartContext,
  part: PartConfig,
  signal: AbortSignal,
  /** Only this many of the topic's last offsets are read. */
  newest = Infinity,
): AsyncGenerator<DeadLetter[]> {
  const queue = partKindOf(part).deadLetters?.(part, context.names);
  if (!queue) return;
  const { topic, retries } = queue;
  const latest = retries && (await context.feed<RetryCut>(retries.part).refresh(context.log));
  for await (const fetched of scanPending(context, topic, latest?.cut, signal, newest)) {
    const deadLetters: DeadLetter[] = [];
    for (const record = new RecordCursor(fetched); record.next(); ) {
      deadLetters.push({
        offset: record.offset,
        position: lastHeader(record, HEADER.position),
        reason: lastHeader(record, HEADER.error),
        time: new Date(record.timeMs).toISOString(),
        key: record.key?.text() ?? null,
        value: record.value?.text('base64') ?? null,
      });
    }
    if (deadLetters.length > 0) yield deadLetters;
  }
}

/** Sends each dead letter through the stage once more. One that fails again comes back as a new dead letter. */
export async function retryDeadLetters(context: PartContext, stage: StageConfig, signal: AbortSignal): Promise<number> {
  const queue = partKindOf(stage).deadLetters?.(stage, context.names);
  if (!queue?.retries)
    throw new EvertError(
      'JOIN_REFUSED',
      `${stage.name} joins tables, so it has no event to retry`,
      'Correct the row, which is then joined again.',
    );
  const retried = new RecordBatchBuilder(queue.retries.topic, 1);
  let count = 0;
  await Lease.hold<RetryCut>(context, queue.retries.part, signal, async (lease) => {
    for await (const fetched of scanPending(context, queue.topic, lease.cut, lease.signal)) {
      // Stop at the end that the scan began with, since a running stage may be adding the records that failed again.
      for (const record = new RecordCursor(fetched); record.next() && record.offset < fetched.next; ) {
        // A timer's dead letter holds no event, and its position is only a topic's name.
        if (!lastHeader(record, HEADER.position).includes('/')) continue;
        retried.add(0, record.timeMs, record.key, record.value, record.headers);
        count++;
      }
      assert(fetched.next >= (lease.cut?.offset ?? 0), 'the cut would go back, and dead letters be retried twice');
      await lease.commit(retried.take(), () => ({ offset: fetched.next }));
    }
  });
  signal.throwIfAborted();
  return count;
}

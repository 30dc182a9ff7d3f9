import { EvertError } from '../base/errors.ts';
import type { ConnectorConfig, StageConfig } from '../config/config.ts';
import { holdsEvents, isStage } from '../config/graph.ts';
import { outboxLettersTopic } from '../connectors/writing/outbox-router.ts';
import type { PartContext } from '../coordination/context.ts';
import { Lease } from '../coordination/lease.ts';
import { HEADER, headerValues } from '../log/headers.ts';
import type { Fetched } from '../log/log.ts';
import { RecordBatchBuilder } from '../log/record-batch-builder.ts';
import { RecordCursor } from '../log/record-cursor.ts';
import { scan } from '../log/scan.ts';
import { deadLetterTopic, retryPart, retryTopic } from '../runtime/topics.ts';

export interface DeadLetter {
  /** Its offset in the dead-letter topic. */
  readonly offset: number;
  /** Where the record was read: `TOPIC/PARTITION/OFFSET`, `OUTBOX/LSN/CHANGE`, or for a join of tables its base topic. */
  readonly position: string;
  readonly reason: string;
  readonly time: string;
  readonly key: string | null;
  /** In base64. */
  readonly value: string | null;
}

/** The letters below this offset have been sent through again. */
interface RetryCut {
  readonly offset: number;
}

async function* lettersFrom(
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

/** Yields the letters that have not been sent through again, a fetch at a time. */
export async function* listDeadLetters(
  context: PartContext,
  part: StageConfig | ConnectorConfig,
  signal: AbortSignal,
  /** Only the letters among this many of the topic's last offsets. */
  newest = Infinity,
): AsyncGenerator<DeadLetter[]> {
  const topic = isStage(part)
    ? deadLetterTopic(context.names, part.part)
    : outboxLettersTopic(context.names, part.name);
  const latest = isStage(part) ? await context.feed<RetryCut>(retryPart(part.part)).refresh(context.log) : undefined;
  for await (const fetched of lettersFrom(context, topic, latest?.cut, signal, newest)) {
    const letters: DeadLetter[] = [];
    for (const record = new RecordCursor(fetched); record.next(); ) {
      const [position = '', reason = ''] = [HEADER.position, HEADER.error].map((name) =>
        headerValues(record.headers, name).at(-1),
      );
      const content = { key: record.key?.text() ?? null, value: record.value?.text('base64') ?? null };
      letters.push({
        offset: record.offset,
        position,
        reason,
        time: new Date(record.timeMs).toISOString(),
        ...content,
      });
    }
    if (letters.length > 0) yield letters;
  }
}

/** Hands each letter to the join once. One that fails again comes back as a new letter. */
export async function retryDeadLetters(context: PartContext, stage: StageConfig, signal: AbortSignal): Promise<number> {
  if (!holdsEvents(stage.input))
    throw new EvertError(
      'JOIN_REFUSED',
      `${stage.name} joins tables, so it has no event to retry`,
      'Correct the row, which is then joined again.',
    );
  const outbox = new RecordBatchBuilder(retryTopic(context.names, stage.part), 1);
  let count = 0;
  await Lease.hold<RetryCut>(context, retryPart(stage.part), signal, async (lease) => {
    for await (const fetched of lettersFrom(
      context,
      deadLetterTopic(context.names, stage.part),
      lease.cut,
      lease.signal,
    )) {
      // A running join may already be adding the letters that failed again.
      for (const record = new RecordCursor(fetched); record.next() && record.offset < fetched.next; ) {
        // A timer's letter has no event, and so no place in a topic.
        if (!headerValues(record.headers, HEADER.position).at(-1)?.includes('/')) continue;
        outbox.add(0, record.timeMs, record.key, record.value, record.headers);
        count++;
      }
      await lease.commit(outbox.take(), () => ({ offset: fetched.next }));
    }
  });
  signal.throwIfAborted();
  return count;
}

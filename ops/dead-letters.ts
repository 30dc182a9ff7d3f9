import { EvertError } from '../base/errors.ts';
import type { ConnectorConfig, JoinConfig } from '../config/config.ts';
import { outboxLettersTopic } from '../connectors/writing/outbox-router.ts';
import type { Site } from '../coordination/context.ts';
import { Claim } from '../coordination/lease.ts';
import type { PartName } from '../coordination/progress.ts';
import { HEADER, headerValues } from '../log/headers.ts';
import type { Fetched } from '../log/log.ts';
import { Outbox } from '../log/record-batch-builder.ts';
import { RecordCursor } from '../log/record-cursor.ts';
import { scan } from '../log/scan.ts';
import { deadLetterTopic, retryTopic } from '../runtime/topics.ts';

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

export function retryPart({ name, version }: JoinConfig): PartName {
  return { kind: 'retry', name, version };
}

async function* lettersFrom(
  site: Site,
  topic: string,
  cut: RetryCut | undefined,
  signal: AbortSignal,
  newest = Infinity,
): AsyncGenerator<Fetched> {
  const [range] = (await site.log.ranges(topic)) ?? [];
  if (!range) return;
  for await (const fetched of scan(site.log, topic, {
    from: [Math.max(cut?.offset ?? range.start, range.end - newest)],
    until: [range.end],
    signal,
  }))
    yield { ...fetched, next: Math.min(range.end, fetched.next) };
  signal.throwIfAborted();
}

/** Yields the letters that have not been sent through again, a fetch at a time. */
export async function* listDeadLetters(
  site: Site,
  part: JoinConfig | ConnectorConfig,
  signal: AbortSignal,
  /** Only the letters among this many of the topic's last offsets. */
  newest = Infinity,
): AsyncGenerator<DeadLetter[]> {
  const isJoin = part.kind === 'join';
  const topic = isJoin ? deadLetterTopic(site.names, part) : outboxLettersTopic(site.names, part.name);
  const latest = isJoin ? await site.feed<RetryCut>(retryPart(part)).refresh(site.log) : undefined;
  for await (const fetched of lettersFrom(site, topic, latest?.cut, signal, newest)) {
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
export async function retryDeadLetters(site: Site, join: JoinConfig, signal: AbortSignal): Promise<number> {
  if (join.input.kind === 'table')
    throw new EvertError(
      'JOIN_REFUSED',
      `${join.name} joins tables, so it has no event to retry`,
      'Correct the row, which is then joined again.',
    );
  const outbox = new Outbox(retryTopic(site.names, join), 1);
  let count = 0;
  await Claim.hold<RetryCut>(site, retryPart(join), signal, async (claim) => {
    for await (const fetched of lettersFrom(site, deadLetterTopic(site.names, join), claim.cut, claim.signal)) {
      // A running join may already be adding the letters that failed again.
      for (const record = new RecordCursor(fetched); record.next() && record.offset < fetched.next; ) {
        // A timer's letter has no event, and so no place in a topic.
        if (!headerValues(record.headers, HEADER.position).at(-1)?.includes('/')) continue;
        outbox.add(0, record.timeMs, record.key, record.value, record.headers);
        count++;
      }
      await claim.commit(outbox.take(), () => ({ offset: fetched.next }));
    }
  });
  signal.throwIfAborted();
  return count;
}

// Keeps the events that a connector cannot write to their streams, because Postgres discards them once the slot moves on.
import { Span } from '../../base/bytes.ts';
import { EvertError, explain, hasCode } from '../../base/errors.ts';
import { PROGRESS_EVERY_MS } from '../../base/logger.ts';
import { every, isoTime } from '../../base/time.ts';
import type { ConnectorConfig } from '../../config/config.ts';
import type { PartContext } from '../../coordination/context.ts';
import type { Names } from '../../coordination/names.ts';
import { HEADER, HeaderWriter, NO_HEADERS } from '../../log/headers.ts';
import { keptTopic } from '../../log/log.ts';
import { RecordBatchBuilder } from '../../log/record-batch-builder.ts';
import { type Gap, gapReason } from '../event-gaps.ts';
import type { Transaction } from '../protocol/transaction.ts';

/** This is room for the header that numbers a piece, and for what a record has besides its content. */
const SPARE_BYTES = 128;

export function connectorDeadLettersTopic(names: Names, connector: string): string {
  return names.internal('connector-dead-letters', connector);
}

export function hasDeadLetters({ tables, outboxes }: Pick<ConnectorConfig, 'tables' | 'outboxes'>): boolean {
  return outboxes.length > 0 || tables.some(({ changes }) => changes);
}

export class DeadLetterWriter {
  count = 0;
  private readonly headers = new HeaderWriter();
  private readonly isLogLineDue = every(PROGRESS_EVERY_MS, { first: true });

  private constructor(
    /** The committer takes the gathered records from it. */
    readonly builder: RecordBatchBuilder,
    private readonly logger: (message: string) => void,
    /** Why the topic cannot be used, if so. */
    private readonly refusal?: EvertError,
  ) {}

  /** The first release needed the topic only for outboxes, so a connector without one starts although it is refused. */
  static async open({ log, names, logger }: PartContext, config: ConnectorConfig): Promise<DeadLetterWriter> {
    const topic = connectorDeadLettersTopic(names, config.name);
    const logLine = (message: string): void => logger(config.name, message);
    if (!hasDeadLetters(config)) return new DeadLetterWriter(new RecordBatchBuilder(topic, 1), logLine);
    try {
      await log.ensureTopic(topic, keptTopic());
      const { batchBytesMax } = await log.inspectTopic(topic, keptTopic());
      return new DeadLetterWriter(new RecordBatchBuilder(topic, 1, batchBytesMax), logLine);
    } catch (error) {
      if (config.outboxes.length > 0 || !hasCode(error, 'LOG_REFUSED')) throw error;
      logLine(`warning: a change that cannot be written would stop every table: ${explain(error)}`);
      return new DeadLetterWriter(new RecordBatchBuilder(topic, 1), logLine, error);
    }
  }

  /** Leaves one dead letter for all the events of a gap. Where the topic is refused, there is only the warning. */
  addGap(gap: Gap): void {
    const reason = gapReason(gap);
    this.logger(`warning: ${reason}`);
    if (this.refusal) return;
    const value = { op: 'gap', from: isoTime(gap.fromMs), until: isoTime(gap.untilMs) };
    const headers = this.headers
      .startFrom(NO_HEADERS)
      .add(HEADER.error, Span.of(reason))
      .add(HEADER.position, Span.of(`${gap.name}/${value.until}`));
    this.builder.add(0, gap.untilMs, null, Span.of(JSON.stringify(value)), headers);
    this.count++;
  }

  /** Keeps the transaction's present change, in several records if one cannot hold it. `source` is its table or stream. */
  add(source: string, reason: string, transaction: Transaction, value: Span, key: Span | null = null): void {
    const { builder, refusal } = this;
    const position = `${source}/${transaction.changeId().text()}`;
    if (refusal) {
      const problem = `the change at ${position} must be kept in ${builder.topic}, because ${reason}, but ${refusal.message}`;
      throw new EvertError(refusal.code, problem, refusal.fix);
    }
    const startHeaders = (): HeaderWriter =>
      this.headers
        .startFrom(NO_HEADERS)
        .add(HEADER.lsn, transaction.lsnText)
        .add(HEADER.transaction, transaction.idText)
        .add(HEADER.error, Span.of(reason))
        .add(HEADER.position, Span.of(position));
    const pieceBytes = Math.max(1, builder.recordBytesMax - startHeaders().length - (key?.length ?? 0) - SPARE_BYTES);
    const pieces = Math.ceil(value.length / pieceBytes);
    for (let piece = 0; piece < pieces; piece++) {
      const headers = startHeaders();
      if (pieces > 1) headers.add(HEADER.piece, Span.of(`${piece + 1}/${pieces}`));
      const bytes = value.view().subarray(piece * pieceBytes, (piece + 1) * pieceBytes);
      builder.add(0, transaction.timeMs, key, Span.of(bytes), headers);
    }
    this.count++;
    if (this.isLogLineDue()) this.logger(`the row at ${position} went to ${builder.topic}: ${reason}`);
  }
}

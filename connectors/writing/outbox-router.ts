// Turns the rows that an application inserts into its outbox tables into events of declared streams.
import { Span } from '../../base/bytes.ts';
import { EvertError, hasCode } from '../../base/errors.ts';
import { PROGRESS_EVERY_MS } from '../../base/logger.ts';
import { every } from '../../base/time.ts';
import type { ConnectorConfig, StreamConfig } from '../../config/config.ts';
import { topicSettingsOf } from '../../config/topics.ts';
import type { PartContext } from '../../coordination/context.ts';
import type { Names } from '../../coordination/names.ts';
import { HEADER, HeaderWriter, NO_HEADERS } from '../../log/headers.ts';
import { keptTopic } from '../../log/log.ts';
import { RecordBatchBuilder } from '../../log/record-batch-builder.ts';
import { EventEncoder } from '../../runtime/event-encoder.ts';
import { parseJsonExactly } from '../../schema/from-json.ts';
import { type Registry, subjectOf } from '../../schema/registry.ts';
import type { SourceOutbox } from '../catalog/source-table.ts';
import { Cells } from '../protocol/cells.ts';
import { type Relation, readChange, TAG } from '../protocol/pgoutput.ts';
import type { Transaction } from '../protocol/transaction.ts';

export function connectorDeadLettersTopic(names: Names, connector: string): string {
  return names.internal('connector-dead-letters', connector);
}

export class OutboxRouter {
  deadLetterCount = 0;
  /** The committer takes the gathered events and dead letters from these. */
  readonly builders: readonly RecordBatchBuilder[];
  private readonly deadLetters: RecordBatchBuilder;
  private readonly row = new Cells();
  private readonly headers = new HeaderWriter();
  private readonly isLogLineDue = every(PROGRESS_EVERY_MS, { first: true });

  private constructor(
    private readonly context: PartContext,
    private readonly connector: string,
    readonly sources: readonly SourceOutbox[],
    private readonly encoders: ReadonlyMap<StreamConfig, EventEncoder>,
  ) {
    this.deadLetters = new RecordBatchBuilder(connectorDeadLettersTopic(context.names, connector), 1);
    this.builders = [...[...encoders.values()].map(({ builder }) => builder), this.deadLetters];
  }

  static async open(
    context: PartContext,
    registry: Registry,
    { name }: ConnectorConfig,
    sources: readonly SourceOutbox[],
  ): Promise<OutboxRouter> {
    const encoders = new Map<StreamConfig, EventEncoder>();
    for (const stream of new Set(sources.flatMap(({ config }) => [...config.streams.values()]))) {
      await context.log.ensureTopic(stream.topic, topicSettingsOf(stream));
      encoders.set(stream, new EventEncoder(stream, await registry.register(subjectOf(stream.topic), stream.schema)));
    }
    if (sources.length > 0) await context.log.ensureTopic(connectorDeadLettersTopic(context.names, name), keptTopic());
    return new OutboxRouter(context, name, sources, encoders);
  }

  /** Only an insert gives an event. Updates and deletes are the application's own housekeeping. */
  apply(source: SourceOutbox, { columns }: Relation, buffer: Buffer, at: number, transaction: Transaction): void {
    if (buffer[at] !== TAG.insert) return;
    const { row, headers } = this;
    readChange(buffer, at, row, row);
    const textOf = (column: string): string | null => row.textAt(columns.findIndex(({ name }) => name === column));
    headers.startFrom(NO_HEADERS).add(HEADER.lsn, transaction.lsnText).add(HEADER.transaction, transaction.idText);
    try {
      const route = source.route === undefined ? null : textOf(source.route);
      const stream = source.config.streams.get(route ?? '');
      if (!stream) throw badRow(`its ${source.route} is none of those that lead to a stream`);
      const payload = parsePayload(textOf(source.payload));
      this.encoders.get(stream)!.add(payload, () => `for ${stream.name}`, transaction.timeMs, headers);
    } catch (error) {
      if (!hasCode(error, 'BAD_INPUT')) throw error;
      const whole = Object.fromEntries(columns.map(({ name }, cell) => [name, row.textAt(cell)]));
      this.reject(`${source.config.name}/${transaction.changeId().text()}`, error.message, whole, transaction);
    }
  }

  private reject(position: string, reason: string, row: object, { timeMs }: Transaction): void {
    const { deadLetters, headers } = this;
    headers.add(HEADER.error, Span.of(reason)).add(HEADER.position, Span.of(position));
    const value = Span.of(JSON.stringify(row));
    const fits = value.length + 2 * headers.length < deadLetters.recordBytesMax;
    deadLetters.add(0, timeMs, null, fits ? value : null, headers);
    this.deadLetterCount++;
    if (this.isLogLineDue())
      this.context.logger(this.connector, `the row at ${position} went to ${deadLetters.topic}: ${reason}`);
  }
}

function badRow(problem: string): EvertError {
  return new EvertError('BAD_INPUT', problem, 'Correct it, and insert it again.');
}

function parsePayload(text: string | null): unknown {
  try {
    return parseJsonExactly(text ?? '');
  } catch {
    throw badRow('its payload is not JSON');
  }
}

// Brings the topics, the publication and the slot to where the stream can start. Each step is safe to repeat.
import { isDeepStrictEqual } from 'node:util';
import { EvertError, hasCode } from '../base/errors.ts';
import type { ChangesConfig, TableConfig } from '../config/config.ts';
import { topicSettingsOf } from '../config/topics.ts';
import { TableLedger } from '../coordination/table-ledger.ts';
import type { Log, Offsets } from '../log/log.ts';
import { beyondEnd, endOffsets, positionsOf } from '../log/offsets.ts';
import { RecordBatchBuilder } from '../log/record-batch-builder.ts';
import { Capture, type ConnectorParts } from './capture.ts';
import { type CaptureCut, type CapturedTable, newCut, withUnknownSpan } from './capture-cut.ts';
import { describeAll } from './catalog/readiness.ts';
import { type CatalogFacts, isSameTable, readFacts, shapeOf } from './catalog/shape.ts';
import type { SlotState } from './catalog/slot.ts';
import type { SourceTable } from './catalog/source-table.ts';
import { judgeTable } from './survey.ts';
import { OutboxRouter } from './writing/outbox-router.ts';
import { registerSchemas } from './writing/table-schemas.ts';
import { TableWriter } from './writing/table-writer.ts';

export async function startCapture(parts: ConnectorParts): Promise<Capture> {
  const { context, registry, config, lease, database, slot } = parts;
  const planned = await describeAll(database, config).catch((error: unknown) => {
    // A migration may drop a table a moment before it makes the next.
    throw hasCode(error, 'NO_SUCH_TABLE') ? new EvertError('RESTART', error.message, error.fix) : error;
  });
  await slot.assertFits(lease.cut);
  const last = lease.cut ?? newCut();
  const leftover = last.lsn === null ? await slot.state() : undefined;
  // First, so that after a crash the slot is known to be ours.
  await lease.commit([], () => last);
  await lease.settle();
  // The publication must be older than the slot, or the stream stops at the first change between the two.
  await slot.publication.ensure([...planned.tables, ...planned.outboxes]);
  const position = last.lsn === null ? await renewSlot(parts, leftover) : {};

  // The facts are the older, so a change that falls between the two is noticed later.
  const facts = await readFacts(database, slot.name, config.tables);
  const sources = await describeAll(database, config);
  const [tables, ends, writers]: [Record<string, CapturedTable>, Offsets, TableWriter[]] = [{}, {}, []];
  for (const [index, source] of sources.tables.entries()) {
    const { topic, changes } = source.config;
    // First, so that no other deployment ever takes the topic for one without cuts.
    await new TableLedger(context, topic).recordWriter(config);
    const outbox = await openTopic(context.log, source.config);
    writers.push(new TableWriter(source, outbox, changes && (await openTopic(context.log, changes))));
    ends[topic] = await endOffsets(context.log, topic);
    tables[topic] = await cutToStartFrom(parts, last, source, facts[index]!, ends[topic]);
  }
  const router = await OutboxRouter.open(context, registry, config, sources.outboxes);
  const capture = new Capture(parts, writers, router, { ...last, ...position, tables }, ends);
  // Within a transaction, the topics end beyond the last cut.
  await lease.commit([], () => capture.draft);
  await lease.settle();
  return capture;
}

async function renewSlot(
  { slot, lease }: ConnectorParts,
  leftover: SlotState | undefined,
): Promise<Partial<CaptureCut>> {
  await slot.drop(leftover);
  lease.note = 'creating its slot, which waits for open transactions to end';
  const position = { publication: await slot.publication.oid(), lsn: await slot.create(), resume: undefined };
  lease.note = undefined;
  return position;
}

async function openTopic(log: Log, config: TableConfig | ChangesConfig): Promise<RecordBatchBuilder> {
  const settings = config.kind === 'table' ? topicSettingsOf(config) : topicSettingsOf(config);
  await log.ensureTopic(config.topic, settings);
  return new RecordBatchBuilder(
    config.topic,
    config.partitions,
    (await log.inspectTopic(config.topic, settings)).batchBytesMax,
  );
}

async function cutToStartFrom(
  parts: ConnectorParts,
  last: CaptureCut,
  source: SourceTable,
  facts: CatalogFacts,
  ends: readonly number[],
): Promise<CapturedTable> {
  const { context, registry, database, config } = parts;
  const { topic, historyMs } = source.config;
  const { key, schema } = source.encoder;
  const stored = last.tables[topic];
  const known = stored && withHistory(stored, historyMs);
  const fieldsOf = (table: Pick<CapturedTable, 'key'>): string[] => table.key.map(({ field }) => field);
  if (known && last.lsn && isSameTable(known.shape, facts) && isDeepStrictEqual(fieldsOf(known), fieldsOf({ key }))) {
    const beyond = positionsOf(topic, known.offsets).find(({ partition, offset }) => offset > ends[partition]!);
    if (beyond) throw beyondEnd(beyond, ends[beyond.partition]!);
    // The change lies somewhere in the backlog. Its schema is taken on when the stream gets to the present.
    const verdict = await judgeTable(parts, database, known, facts, source);
    return verdict ? withUnknownSpan(known, verdict.doubt, last.timeMs) : known;
  }
  if (known) context.logger(config.name, `${source.sqlName} is copied again`);
  const ids = await registerSchemas(registry, source.config, schema);
  const { lsn } = await database.row<{ lsn: string }>('read the position', 'SELECT pg_current_wal_insert_lsn() AS lsn');
  const { isLoaded = false, unknown = [] } = known ?? {};
  const shape = shapeOf(facts, ids.schemaId);
  const table = { ...ids, key, historyMs, offsets: ends, isLoaded, unknown, shape, fromLsn: lsn };
  return withUnknownSpan(table, 'rows', known ? last.timeMs : 0);
}

/** A longer history does not bring back what the shorter one let go. */
function withHistory(cut: CapturedTable, historyMs: number): CapturedTable {
  if (historyMs <= cut.historyMs) return { ...cut, historyMs };
  return { ...cut, historyMs, unknown: [[0, Date.now() - cut.historyMs], ...cut.unknown] };
}

// Brings the topics, the publication and the slot to where the stream can start. Each step is safe to repeat.
import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { FOREVER_MS } from '../../base/time.ts';
import type { ConnectorConfig } from '../../config/config.ts';
import { tableTopic } from '../../config/topics.ts';
import type { Claim } from '../../log/claim.ts';
import type { ConnectorCut, TableCut } from '../../log/cuts.ts';
import type { Offsets } from '../../log/log.ts';
import { beyondEnd, endOffsets, positionsOf } from '../../log/offsets.ts';
import type { Site } from '../../log/site.ts';
import { TableNotes } from '../../log/table-notes.ts';
import { type Registry, subjectOf } from '../../schema/registry.ts';
import { Capture } from './capture.ts';
import { describeTables, type SourceTable } from './catalog.ts';
import type { Database } from './database.ts';
import { formatLsn } from './lsn.ts';
import type { Slot } from './slot.ts';
import { TableWriter } from './table-writer.ts';

export interface ConnectorParts {
  readonly site: Site;
  readonly registry: Registry;
  readonly config: ConnectorConfig;
  readonly claim: Claim<ConnectorCut>;
  readonly database: Database;
  readonly slot: Slot;
}

export async function startCapture({
  site,
  registry,
  config,
  claim,
  database,
  slot,
}: ConnectorParts): Promise<Capture> {
  const sources = await describeTables(database, config.tables);
  await slot.assertFits(claim.cut);
  const last = claim.cut ?? { captureId: randomUUID(), lsn: null, timeMs: 0, tables: {} };
  const published = (await slot.published()) ?? [];
  const [tables, ends]: [Record<string, TableCut>, Offsets] = [{}, {}];
  for (const source of sources) {
    const { topic, historyMs } = source.config;
    // First, so that no other deployment ever takes the topic for one without cuts.
    await new TableNotes(site, topic).noteWriter(config);
    await site.log.ensureTopic(topic, tableTopic(source.config));
    const offsets = await endOffsets(site.log, topic);
    ends[topic] = offsets;
    const known = last.tables[topic];
    const isSameTable = known?.origin === source.oid && isDeepStrictEqual(known.key, source.encoder.key);
    if (known?.snapshot && isSameTable && published.includes(source.oid)) {
      assertNoLoss(topic, known.offsets, offsets);
      tables[topic] = withHistory(known, historyMs);
    } else {
      const schemaId = await registry.register(subjectOf(topic), source.encoder.schema);
      tables[topic] = toBeCopied(source, known && withHistory(known, historyMs), last.timeMs, { schemaId, offsets });
    }
  }
  const writers = sources.map((source) => new TableWriter(source));
  const capture = new Capture(site, registry, config.name, claim, writers, { ...last, tables }, ends);
  // First, so that after a crash the slot is known to be ours, and a table that left the publication is still copied.
  await capture.commit();
  await claim.settle();
  // The publication must be older than the slot, or the stream stops at the first change between the two.
  await slot.publish(sources);
  if (last.lsn === null) {
    claim.note = 'creating its slot, which waits for open transactions to end';
    capture.draft = { ...capture.draft, lsn: formatLsn(await slot.ensure()) };
    claim.note = undefined;
    await capture.commit();
  }
  return capture;
}

function assertNoLoss(topic: string, committed: readonly number[], ends: readonly number[]): void {
  for (const position of positionsOf(topic, committed)) {
    if (position.offset > ends[position.partition]!) throw beyondEnd(position, ends[position.partition]!);
  }
}

/** A longer history does not bring back what the shorter one let go. */
function withHistory(cut: TableCut, historyMs: number): TableCut {
  if (historyMs <= cut.historyMs) return { ...cut, historyMs };
  return { ...cut, historyMs, unknown: [[0, Date.now() - cut.historyMs], ...cut.unknown] };
}

function toBeCopied(
  { oid, encoder, config }: SourceTable,
  known: TableCut | undefined,
  lastTimeMs: number,
  stored: Pick<TableCut, 'schemaId' | 'offsets'>,
): TableCut {
  // The end of the copy closes the open span.
  const unknown =
    known && !known.snapshot
      ? known.unknown
      : [...(known?.unknown ?? []), [known ? lastTimeMs : 0, FOREVER_MS] as const];
  return { ...stored, origin: oid, key: encoder.key, historyMs: config.historyMs, snapshot: null, unknown };
}

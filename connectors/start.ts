// Brings the topics, the publication and the slot to where the stream can start. Each step is safe to repeat.
import { EvertError, hasCode } from '../base/errors.ts';
import { mapConcurrently } from '../base/tasks.ts';
import type { ConnectorConfig } from '../config/config.ts';
import type { PartContext } from '../coordination/context.ts';
import type { Lease } from '../coordination/lease.ts';
import { TableLedger } from '../coordination/table-ledger.ts';
import type { Offsets } from '../log/log.ts';
import { endOffsets } from '../log/offsets.ts';
import type { Registry } from '../schema/registry.ts';
import { assertSoundCut, type CaptureCut, type CapturedTable, newCut } from './capture-cut.ts';
import type { Catalog } from './catalog/catalog.ts';
import { checkInheritance } from './catalog/inheritance.ts';
import { describeAll } from './catalog/readiness.ts';
import type { Slot, SlotState } from './catalog/slot.ts';
import type { SourceTable } from './catalog/source-table.ts';
import type { Database } from './protocol/database.ts';
import { OutboxRouter } from './writing/outbox-router.ts';
import { startingTableCut } from './writing/starting-cut.ts';
import { TableWriter } from './writing/table-writer.ts';

/** Most of the time that a new topic takes is spent waiting for the brokers to learn of it. */
const TOPICS_AT_ONCE = 16;

/** What the owner of a connector's lease works with. */
export interface ConnectorResources {
  readonly context: PartContext;
  readonly registry: Registry;
  readonly config: ConnectorConfig;
  readonly lease: Lease<CaptureCut>;
  /** The slot, the catalog and the heartbeats share this connection, so no query on it may wait for a table's lock. */
  readonly database: Database;
  readonly slot: Slot;
  readonly catalog: Catalog;
  readonly logger: (message: string) => void;
}

export interface PreparedCapture {
  /** The cut to start from, which has been committed. */
  readonly cut: CaptureCut;
  /** Where the tables' topics end. */
  readonly ends: Offsets;
  readonly writers: readonly TableWriter[];
  readonly router: OutboxRouter;
}

export async function prepareCapture(resources: ConnectorResources): Promise<PreparedCapture> {
  const { context, registry, config, lease, database, slot, catalog, logger } = resources;
  const planned = await describeAll(database, config).catch((error: unknown) => {
    // A migration may drop a table a moment before it creates the replacement.
    throw hasCode(error, 'NO_SUCH_TABLE') ? new EvertError('RESTART', error.message, error.fix) : error;
  });
  const inheritance = checkInheritance([...planned.tables, ...planned.outboxes], lease.cut);
  if (inheritance.problems[0]) throw inheritance.problems[0];
  for (const warning of inheritance.warnings) logger(`warning: ${warning}`);
  await slot.assertFits(lease.cut);
  const last = lease.cut ?? newCut();
  assertSoundCut(last);
  const leftoverSlot = last.lsn === null ? await slot.state() : undefined;
  // Commit before creating the slot, or after a crash in between it would look like another deployment's.
  await lease.commit([], () => last);
  await lease.settle();
  // The publication must be older than the slot, or the stream stops at the first change between the two.
  await slot.publication.ensure([...planned.tables, ...planned.outboxes]);
  const position = last.lsn === null ? await renewSlot(resources, leftoverSlot) : {};

  // Read the facts before the columns, so that a migration between the two leaves an old fingerprint, and is detected.
  const facts = await catalog.facts(config.tables);
  const sources = await describeAll(database, config);
  const tables: Record<string, CapturedTable> = {};
  const ends: Offsets = {};
  const writers = await openWriters(resources, sources.tables, ends);
  for (const [index, source] of sources.tables.entries()) {
    const { topic } = source.config;
    tables[topic] = await startingTableCut(resources, last, { source, facts: facts[index]!, ends: ends[topic]! });
  }
  const router = await OutboxRouter.open(context, registry, config, sources.outboxes);
  // The cut keeps its stored offsets, because after a stop within a transaction the topics end beyond them.
  const cut = { ...last, ...position, tables };
  assertSoundCut(cut);
  await lease.commit([], () => cut);
  await lease.settle();
  return { cut, ends, writers, router };
}

/** Sets up the tables' topics, and enters in `ends` where each ends. */
async function openWriters(
  { context, config, lease }: ConnectorResources,
  tables: readonly SourceTable[],
  ends: Offsets,
): Promise<TableWriter[]> {
  const open = async (source: SourceTable): Promise<TableWriter> => {
    const { topic } = source.config;
    // Record the writer before creating the topic, or another deployment could take it for a topic without cuts.
    await new TableLedger(context, topic).recordWriter(config);
    const writer = await TableWriter.open(context.log, source);
    ends[topic] = await endOffsets(context.log, topic);
    return writer;
  };
  return mapConcurrently(tables, TOPICS_AT_ONCE, open, lease.signal);
}

/** Replaces whatever slot an earlier start has left, and gives the fields of the cut that belong to the new one. */
async function renewSlot(
  { slot, lease }: ConnectorResources,
  leftover: SlotState | undefined,
): Promise<Partial<CaptureCut>> {
  await slot.drop(leftover);
  lease.note = 'creating its slot, which waits for open transactions to end';
  const publication = await slot.publication.oid();
  const lsn = await slot.create();
  lease.note = undefined;
  return { publication, lsn, resume: undefined };
}

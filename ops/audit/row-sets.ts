// A table in Postgres, a join's LevelDB, and what a join of tables should give, as copies to compare with their topic.

import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { crc32c } from '@node-rs/crc32';
import { ByteWriter, Span } from '../../base/bytes.ts';
import { formatCount } from '../../base/format.ts';
import { PROGRESS_EVERY_MS } from '../../base/logger.ts';
import { every, Pace, pollUntil } from '../../base/time.ts';
import type { ConnectorConfig, TableJoinConfig } from '../../config/config.ts';
import type { SourceTable } from '../../connectors/catalog/source-table.ts';
import { Database } from '../../connectors/protocol/database.ts';
import { type Chunk, ChunkReader, KEYS_A_CHUNK } from '../../connectors/snapshots/chunk-reader.ts';
import { awaitWriters } from '../../connectors/snapshots/open-transactions.ts';
import { pin } from '../../connectors/survey.ts';
import { type StageCut, TOMBSTONE_MS } from '../../coordination/cuts.ts';
import type { Output } from '../../joins/table-table/home.ts';
import { recompute } from '../../joins/table-table/recompute.ts';
import { tablesRead } from '../../joins/table-table/table-plan.ts';
import { endOffsets } from '../../log/offsets.ts';
import { partitionFor } from '../../log/partitioner.ts';
import type { CatchUp } from '../../pipeline/catch-up.ts';
import type { Deployment } from '../../pipeline/deployment.ts';
import { awaitConnector } from '../../pipeline/kinds/connector.ts';
import { planOfTableJoin } from '../../pipeline/kinds/table-join.ts';
import { shapesInLog } from '../../pipeline/kinds.ts';
import { hasCaughtUp } from '../../pipeline/stage-wait.ts';
import { findTables } from '../../runtime/input-schemas.ts';
import { rowSourceOf } from '../../runtime/lookups/table-replica.ts';
import type { LookupPlan } from '../../runtime/plan.ts';
import { bodyOf, schemaIdOf } from '../../schema/frame.ts';
import { projection } from '../../schema/projection.ts';
import { BySchema, type Registry, Unreadable } from '../../schema/registry.ts';
import type { Schema } from '../../schema/schema.ts';
import type { Copy } from '../../store/compare.ts';
import { copyTableFiles } from '../../store/frozen-copy.ts';
import type { TableSource } from '../../store/table-source.ts';
import { TableStore } from '../../store/table-store.ts';

/** No row has it for a digest. */
const UNSOUND = -1;

/** Expects each record's row in the given schema. One in the wrong partition is hidden from the joins. */
function expectRows(registry: Registry, target: Schema, partitions?: number): Copy['expect'] {
  const projections = new BySchema(registry, (writer) => projection(writer, target));
  const [row, body] = [new ByteWriter(), new Span()];
  const expect: Copy['expect'] = (record, onRow) => {
    const { key, value, source } = record;
    if (!key) return undefined;
    const isMisplaced = partitions !== undefined && partitionFor(key, partitions) !== source.partition;
    const name = isMisplaced ? Span.of(`${key.text()} in partition ${source.partition}`) : key;
    if (!value) return void onRow(name, null);
    const project = projections.get(schemaIdOf(value));
    if (!project) return projections.load(schemaIdOf(value)).then(() => expect(record, onRow));
    const isSound = !(project instanceof Unreadable) && project(bodyOf(value, body), row.clear());
    return void onRow(name, isSound ? crc32c(row.view()) : UNSOUND);
  };
  return expect;
}

export interface ReadOptions {
  readonly catchUp: CatchUp;
  readonly rate: number | undefined;
  readonly signal: AbortSignal;
}

export function rowsInPostgres(
  { context, registry }: Deployment,
  connector: ConnectorConfig,
  table: SourceTable,
  { catchUp, rate, signal }: ReadOptions,
): Copy {
  const { topic, name, partitions } = table.config;
  const tell = (note: string): void => context.logger('audit', note);
  async function* chunks(database: Database, keys: readonly string[] | undefined): AsyncGenerator<Chunk> {
    const [reader, pace] = [new ChunkReader(database, table), new Pace(rate)];
    if (keys) await awaitWriters(database, table, signal, tell);
    for (let start = 0; keys && start < keys.length; start += KEYS_A_CHUNK) {
      await pin(database, table);
      yield await reader.at(keys.slice(start, start + KEYS_A_CHUNK));
      await database.query(`read ${name}`, 'COMMIT');
    }
    for (let chunk: Chunk | undefined; !keys && (!chunk || chunk.last !== undefined); ) {
      chunk = await reader.after(chunk?.last, pace.portion);
      yield chunk;
      await pace.after(chunk.count, signal);
    }
  }
  const read: Copy['read'] = async (onRow, keys) => {
    const [from, body, isReportDue] = [await endOffsets(context.log, topic), new Span(), every(PROGRESS_EVERY_MS)];
    await Database.use(connector.url, { signal }, async (database) => {
      let rows = 0;
      for await (const chunk of chunks(database, keys)) {
        chunk.visit((key, value) => onRow(key, crc32c(bodyOf(value, body).view())));
        rows += chunk.count;
        if (isReportDue()) tell(`reading ${name}: ${formatCount(rows)} rows so far`);
      }
    });
    await awaitConnector(catchUp, connector, [table.config]);
    return from;
  };
  return { topic, role: 'source', read, expect: expectRows(registry, table.encoder.schema, partitions) };
}

export function rowsInLevelDb({ log }: Deployment, directory: string, step: LookupPlan, source: TableSource): Copy {
  const { topic } = step.lookup.table;
  const read: Copy['read'] = async (onRow) => {
    const scratch = mkdtempSync(join(tmpdir(), 'evert-audit-'));
    try {
      if (!(await copyTableFiles(directory, scratch))) return 'its files kept changing';
      const ends = await endOffsets(log, topic);
      let unusable: string | undefined;
      const onDiscard = (reason: string): void => {
        unusable = `it is being restored, or will be: ${reason}`;
      };
      const options = { source: rowSourceOf(step, source), tombstoneMs: TOMBSTONE_MS, ends, onDiscard };
      const store = await TableStore.open({ ...options, directory: scratch, cacheBytes: 0, keepsHistory: true });
      // A stored row starts with the branch of the union that it fills.
      await store.visitRows((key, row) => onRow(key, crc32c(row.view().subarray(1)))).finally(() => store.close());
      const holds = (partition: number): boolean =>
        step.partitions === undefined || basename(directory) === String(partition);
      return unusable ?? ends.map((_, partition) => (holds(partition) ? store.offsetOf(partition) : undefined));
    } finally {
      rmSync(scratch, { recursive: true, force: true });
    }
  };
  return { topic, role: 'table', read, expect: expectRows(source.registry, step.row) };
}

export async function recomputedRows(
  deployment: Deployment,
  join: TableJoinConfig,
  signal: AbortSignal,
): Promise<Copy> {
  const { context, log, registry } = deployment;
  const plan = await planOfTableJoin(join, shapesInLog(deployment));
  /** One that is stopped is judged only if it has nothing left to do. */
  const catchUp = async (): Promise<boolean> => {
    const feed = context.feed<StageCut>(join.part);
    const isEnough = hasCaughtUp(deployment, join);
    const ask = async (): Promise<boolean | undefined> => {
      const latest = await feed.refresh(log);
      if (latest?.cut && (await isEnough(latest.cut))) return true;
      return context.stateOf(join.part, latest) === 'running' && !latest?.waitsFor ? undefined : false;
    };
    return pollUntil(ask, signal);
  };
  const read: Copy['read'] = async (onRow) => {
    const isBehind = 'it is behind its tables, and is not at work';
    const sources = await findTables(context, registry, tablesRead(join));
    if (!plan || !(sources instanceof Map) || !(await catchUp())) return isBehind;
    const [from, key, body] = [await endOffsets(log, join.topic), new ByteWriter(), new Span()];
    const write: Output['write'] = (text, value) =>
      onRow(key.clear().latin1(text), value && crc32c(bodyOf(value, body).view()));
    await recompute(log, { plan, registryOf: (table) => sources.get(table)!.registry }, write, signal);
    return (await catchUp()) ? from : isBehind;
  };
  return {
    topic: join.topic,
    role: 'recomputed',
    read,
    expect: plan ? expectRows(registry, plan.output, join.partitions) : () => undefined,
  };
}

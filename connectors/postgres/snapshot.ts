// Copies tables as they were at one point of the write-ahead log. The stream skips their changes up to that point.
import { randomBytes } from 'node:crypto';
import pg from 'pg';
import copyStreams from 'pg-copy-streams';
import { ByteWriter, Span } from '../../base/bytes.ts';
import { EvertError } from '../../base/errors.ts';
import { formatCount, PROGRESS_EVERY_MS } from '../../base/logger.ts';
import { every } from '../../base/time.ts';
import type { TableCut } from '../../log/cuts.ts';
import type { Capture } from './capture.ts';
import { describeTable, type SourceTable } from './catalog.ts';
import type { Cells } from './cells.ts';
import { CopyParser } from './copy-text.ts';
import { Database, databaseError } from './database.ts';
import type { TableWriter } from './table-writer.ts';

type Point = NonNullable<TableCut['snapshot']>;

export async function snapshotTables(url: string, capture: Capture, tables: readonly TableWriter[]): Promise<void> {
  const { signal } = capture.claim;
  await Database.use(url, { signal }, async (database) => {
    const point = await enterSnapshot(url, database, capture);
    for (const { source } of tables) await pinTable(database, source);
    for (const table of tables) await copyTable(database, capture, table, point);
  });
  capture.claim.note = undefined;
}

/** A temporary slot gives a snapshot together with its exact position, and is gone as soon as it has. */
function enterSnapshot(url: string, database: Database, capture: Capture): Promise<Point> {
  return Database.use(url, { signal: capture.claim.signal, replication: 'database' }, async (exporter) => {
    const [slot] = await exporter.query<{ consistent_point: string; snapshot_name: string }>(
      'export a snapshot',
      `CREATE_REPLICATION_SLOT evert_snapshot_${randomBytes(8).toString('hex')} TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT`,
    );
    const begin = 'BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT';
    await database.query('import a snapshot', `${begin} ${pg.escapeLiteral(slot!.snapshot_name)}`);
    const [now] = await database.query<{ time: Date }>('read the clock', 'SELECT clock_timestamp() AS time');
    return { lsn: slot!.consistent_point, timeMs: Math.max(now!.time.getTime(), capture.draft.timeMs) };
  });
}

/** A table that was rewritten after the snapshot was taken would look empty in it. */
async function pinTable(database: Database, source: SourceTable): Promise<void> {
  const what = `lock ${source.sqlName}`;
  await database.query(what, `LOCK TABLE ONLY ${source.sqlName} IN ACCESS SHARE MODE`);
  const sameFile = 'SELECT 1 FROM pg_class WHERE oid = $1 AND relfilenode = pg_relation_filenode(oid)';
  const isSameFile = (await database.query(what, sameFile, [source.oid])).length > 0;
  const now = await describeTable(database, source.config);
  if (isSameFile && now.oid === source.oid && now.encoder.schema.text === source.encoder.schema.text) return;
  throw new EvertError('DATABASE_UNREACHABLE', `${source.sqlName} was altered as its snapshot began`, 'Try again.');
}

async function copyTable(database: Database, capture: Capture, table: TableWriter, point: Point): Promise<void> {
  const { encoder, config } = table.source;
  const { schemaId, offsets, unknown } = capture.cutOf(table);
  if (offsets.some((offset) => offset > 0)) (await capture.openMirror(table)).age();
  const headers = capture.headers('snapshot', Span.of(point.lsn));
  const [parser, key, isReportDue] = [new CopyParser(), new ByteWriter(), every(PROGRESS_EVERY_MS)];
  let rows = 0;
  const writeRow = (cells: Cells): void => {
    table.write(point.timeMs, encoder.writeKey(cells, key), encoder.encode(cells, schemaId), headers);
    rows++;
  };
  for await (const chunk of copyOut(database, table.source)) {
    parser.push(chunk, writeRow);
    if (capture.isFull) await capture.commit();
    if (!isReportDue()) continue;
    capture.claim.note = `copying ${config.name}: ${formatCount(rows)} rows so far`;
    capture.log(capture.claim.note);
  }
  await capture.removeStale(table, point.timeMs, headers, () => capture.commit());
  table.dropMirror();
  const closed = unknown.map(([fromMs, untilMs]) => [fromMs, Math.min(untilMs, point.timeMs)] as const);
  capture.amend(table, { snapshot: point, unknown: closed });
  await capture.commit();
  capture.log(`copied ${formatCount(rows)} rows of ${config.name}`);
}

async function* copyOut({ client }: Database, { columns, sqlName }: SourceTable): AsyncGenerator<Buffer> {
  const list = columns.map(({ name }) => pg.escapeIdentifier(name)).join(', ');
  try {
    yield* client.query(copyStreams.to(`COPY ${sqlName} (${list}) TO STDOUT`));
  } catch (error) {
    throw databaseError(`copy ${sqlName}`, error);
  }
}

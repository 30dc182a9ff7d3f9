// Brings what the connector knows of a table up to date, at the point of the stream where it was looked at.
import { EvertError } from '../base/errors.ts';
import { requireSchema } from '../schema/registry.ts';
import type { Capture, ConnectorParts } from './capture.ts';
import { type CapturedTable, withUnknownSpan } from './capture-cut.ts';
import { type CatalogFacts, type Drift, isSameTable, judge, readFacts, shapeOf } from './catalog/shape.ts';
import { describeTable, type SourceTable } from './catalog/source-table.ts';
import type { Database } from './protocol/database.ts';
import { tableName } from './snapshots/chunk-reader.ts';
import { registerSchemas } from './writing/table-schemas.ts';
import type { TableWriter } from './writing/table-writer.ts';

/** What the running connector cannot take on, and its next start will. */
export function restartError(problem: string): EvertError {
  return new EvertError('RESTART', problem, 'The connector sets itself up anew.');
}

/** Begins a transaction in which nobody can alter the table. Unlike LOCK, a query needs no right to all of its columns. */
export async function pin(database: Database, source: SourceTable): Promise<void> {
  await database.query(`lock ${source.sqlName}`, `BEGIN; SELECT FROM ${tableName(source)} LIMIT 0`);
}

export async function judgeTable(
  { registry }: ConnectorParts,
  database: Database,
  { shape }: CapturedTable,
  facts: CatalogFacts,
  source: SourceTable,
): Promise<Drift | undefined> {
  const record = (await requireSchema(registry, shape.schemaId, source.config.topic)).type;
  return judge(database, { shape, record }, facts, source);
}

/** `then` runs at the same point. */
export async function survey(
  capture: Capture,
  database: Database,
  table: TableWriter,
  signal: AbortSignal,
  then?: () => Promise<void>,
): Promise<void> {
  const { registry, slot } = capture.parts;
  const { config, sqlName, keyNames } = table.source;
  await pin(database, table.source);
  const facts = (await readFacts(database, slot.name, [config]))[0]!;
  const { shape } = capture.cutOf(table);
  if (!facts.membership || !isSameTable(shape, facts))
    throw restartError(`${sqlName} has been replaced or unpublished`);
  const source = await describeTable(database, config);
  if (source.keyNames.join() !== keyNames.join()) throw restartError(`the key of ${sqlName} has been renamed`);
  const verdict = await judgeTable(capture.parts, database, capture.cutOf(table), facts, source);
  const { done } = await capture.marks.leave(database, signal, async () => {
    const ids = await registerSchemas(registry, config, source.encoder.schema);
    table.source = source;
    capture.amend(table, (cut) => {
      const current = { ...cut, ...ids, key: source.encoder.key, shape: shapeOf(facts, ids.schemaId) };
      return verdict ? withUnknownSpan(current, verdict.doubt, capture.draft.timeMs) : current;
    });
    if (verdict) capture.log(`${sqlName} ${verdict.reason}, and is copied again`);
    await then?.();
  });
  await database.query(`look at ${sqlName}`, 'COMMIT');
  await done;
}

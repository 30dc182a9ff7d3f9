import { isDeepStrictEqual } from 'node:util';
import { requireSchema } from '../../schema/registry.ts';
import { Catalog } from '../catalog/catalog.ts';
import type { Drift } from '../catalog/drift.ts';
import { inheritanceProblem, warningOf } from '../catalog/inheritance.ts';
import { hasLabels, hasLostLabels } from '../catalog/labels.ts';
import { Publication } from '../catalog/publication.ts';
import { restartError } from '../catalog/restart-error.ts';
import { isSameTable, shapeOf } from '../catalog/shape.ts';
import { beginWithLock } from '../catalog/table-lock.ts';
import type { BarrierWork } from '../protocol/barriers.ts';
import type { Database } from '../protocol/database.ts';
import type { TableOutput } from '../writing/table-output.ts';
import { registerSchemas } from '../writing/table-schemas.ts';
import type { SnapshotDependencies } from './dependencies.ts';

const LOST_LABEL: Drift = { reason: 'has rows with a label that was renamed', unknown: 'rows' };

/**
 * Reads a table's definition under a lock, and adopts it when the stream reaches the transaction that read it. If a
 * migration has changed rows that Postgres did not stream, that begins a snapshot. `afterwards` runs at the same
 * barrier. Nothing else may use the connection meanwhile.
 */
export async function refreshShape(
  dependencies: SnapshotDependencies,
  database: Database,
  table: TableOutput,
  signal: AbortSignal,
  afterwards?: BarrierWork,
): Promise<void> {
  let isAdopted = false;
  while (!isAdopted) isAdopted = await adoptAtBarrier(dependencies, database, table, signal, afterwards);
}

/** Gives false if an enum was altered meanwhile, which the lock does not prevent. */
async function adoptAtBarrier(
  { publication, registry, check, barriers, draft, logger }: SnapshotDependencies,
  database: Database,
  table: TableOutput,
  signal: AbortSignal,
  afterwards: BarrierWork | undefined,
): Promise<boolean> {
  const catalog = new Catalog(database, publication);
  const { config, sqlName, encoder } = table.source;
  await beginWithLock(database, table.source);
  const facts = (await catalog.facts([config]))[0]!;
  if (!facts.membership || !isSameTable(draft.table(table.topic).shape, facts))
    throw restartError(`${sqlName} has been replaced or unpublished`);
  // The next start names the gap in the stream of changes.
  const recorded = config.changes && draft.current.eventSources?.[config.changes.topic];
  if (recorded && recorded.membership !== facts.membership) throw restartError(`${sqlName} has been published anew`);
  const source = await check.describe(database, config, draft.table(table.topic));
  if (source.encoder.key.some(({ field }, part) => field !== encoder.key[part]?.field))
    throw restartError(`the key of ${sqlName} has been renamed`);
  if (source.sendsGenerated && !(await new Publication(database, publication).sendsGenerated()))
    throw restartError(`the generated columns of ${sqlName} have been unpublished`);
  const inheritance = table.source.children.length === 0 && inheritanceProblem(source);
  let drift = await catalog.findDrift(registry, draft.table(table.topic).shape, facts, source);
  let isAdopted = false;
  const { done } = await barriers.insert(database, signal, async () => {
    const { type: record } = source.encoder.schema;
    if (hasLabels(record)) {
      // The stream may have passed rows with a newer label, and the cut must not go back to a schema without it.
      const latest = (await catalog.facts([config]))[0]!;
      if (!isDeepStrictEqual([latest.labels, latest.boundLabels], [facts.labels, facts.boundLabels])) return;
      const streamed = await requireSchema(registry, draft.table(table.topic).schemaId, table.topic);
      if (hasLostLabels(streamed.type, record)) drift = LOST_LABEL;
    }
    const ids = await registerSchemas(registry, config, source.encoder.schema);
    const shape = shapeOf(facts, ids.schemaId, source);
    table.adoptSource(source);
    draft.adoptShape(table.topic, { ...ids, key: source.encoder.key, shape }, drift?.unknown);
    if (drift) logger(`${sqlName} ${drift.reason}, and is copied again`);
    if (inheritance) logger(`warning: ${warningOf(inheritance)}`);
    isAdopted = true;
    await afterwards?.();
  });
  await database.query(`look at ${sqlName}`, 'COMMIT');
  await done;
  return isAdopted;
}

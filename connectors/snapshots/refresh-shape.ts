import { Catalog } from '../catalog/catalog.ts';
import { restartError } from '../catalog/restart-error.ts';
import { isSameTable, shapeOf } from '../catalog/shape.ts';
import { beginWithLock } from '../catalog/table-lock.ts';
import type { BarrierWork } from '../protocol/barriers.ts';
import type { Database } from '../protocol/database.ts';
import type { TableOutput } from '../writing/table-output.ts';
import { registerSchemas } from '../writing/table-schemas.ts';
import type { SnapshotDependencies } from './dependencies.ts';

/**
 * Reads a table's definition under a lock, and adopts it when the stream reaches the transaction that read it. If a
 * migration has changed rows that Postgres did not stream, that begins a snapshot. `afterwards` runs at the same
 * barrier. Nothing else may use the connection meanwhile.
 */
export async function refreshShape(
  { publication, registry, barriers, draft, logger }: SnapshotDependencies,
  database: Database,
  table: TableOutput,
  signal: AbortSignal,
  afterwards?: BarrierWork,
): Promise<void> {
  const catalog = new Catalog(database, publication);
  const { config, sqlName, keyNames } = table.source;
  await beginWithLock(database, table.source);
  const facts = (await catalog.facts([config]))[0]!;
  if (!facts.membership || !isSameTable(draft.table(table.topic).shape, facts))
    throw restartError(`${sqlName} has been replaced or unpublished`);
  const source = await catalog.describe(config);
  if (source.keyNames.join() !== keyNames.join()) throw restartError(`the key of ${sqlName} has been renamed`);
  const drift = await catalog.findDrift(registry, draft.table(table.topic).shape, facts, source);
  const { done } = await barriers.insert(database, signal, async () => {
    const ids = await registerSchemas(registry, config, source.encoder.schema);
    const shape = shapeOf(facts, ids.schemaId);
    table.adoptSource(source);
    draft.adoptShape(table.topic, { ...ids, key: source.encoder.key, shape }, drift?.unknown);
    if (drift) logger(`${sqlName} ${drift.reason}, and is copied again`);
    await afterwards?.();
  });
  await database.query(`look at ${sqlName}`, 'COMMIT');
  await done;
}

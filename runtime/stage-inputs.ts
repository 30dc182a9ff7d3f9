// What a running join's plan is made from, as the log has it now.
import assert from 'node:assert';
import type { AnyTable, JoinConfig, LookupConfig } from '../config/config.ts';
import type { PartContext } from '../coordination/context.ts';
import type { ConnectorCut, StageCut } from '../coordination/cuts.ts';
import type { PartName } from '../coordination/progress.ts';
import type { JoinInputs } from '../joins/scope.ts';
import { type Registry, requireSchema } from '../schema/registry.ts';
import { findTable, type TableSource, writerOf } from '../store/table-source.ts';

export interface Basis extends JoinInputs {
  shapeOf(lookup: LookupConfig): TableSource;
  /** The join or connector whose output is read. */
  readonly upstream?: { readonly part: PartName; hasChanged(cut: unknown): boolean };
}

export interface Missing {
  readonly waitsFor?: PartName;
  readonly note?: string;
}

export async function findTables(
  context: PartContext,
  registry: Registry,
  tables: readonly AnyTable[],
): Promise<Map<AnyTable, TableSource> | Missing> {
  const sources = new Map<AnyTable, TableSource>();
  for (const table of new Set(tables)) {
    const source = await findTable(context, registry, table);
    if (source) sources.set(table, source);
    else {
      const waitsFor = await writerOf(context, table);
      return waitsFor ? { waitsFor } : { note: `waiting for a connector to capture ${table.topic}` };
    }
  }
  return sources;
}

export async function readBasis(
  context: PartContext,
  registry: Registry,
  { input: stream, lookups }: JoinConfig,
): Promise<Basis | Missing> {
  const sources = await findTables(
    context,
    registry,
    lookups.map(({ table }) => table),
  );
  if (!(sources instanceof Map)) return sources;
  const shapeOf = ({ table }: LookupConfig): TableSource => sources.get(table)!;
  if (stream.kind === 'stream') return { event: stream.schema, shapeOf };
  assert(stream.kind !== 'table');
  const part: PartName = stream.kind === 'join' ? stream : { kind: 'connector', name: stream.table.connector };
  const schemaIdIn = (cut: unknown): number | undefined =>
    stream.kind === 'join'
      ? (cut as StageCut | undefined)?.schemaId
      : (cut as ConnectorCut | undefined)?.tables[stream.table.topic]?.changesSchemaId;
  const schemaId = schemaIdIn((await context.feed(part).refresh(context.log))?.cut);
  if (schemaId === undefined) return { waitsFor: part };
  const upstream = { part, hasChanged: (cut: unknown) => schemaIdIn(cut) !== schemaId };
  return { event: await requireSchema(registry, schemaId, stream.topic), shapeOf, upstream };
}

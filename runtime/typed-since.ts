// The first release took every value that is captured as a string for text. So does this one, for as long as a table's
// schema comes from a connector of that release. The ledger's entry for a version says when that ended.

import type { StageConfig } from '../config/config.ts';
import { isExternalTable, tablesBehind } from '../config/graph.ts';
import type { PartContext } from '../coordination/context.ts';
import type { StageCut } from '../coordination/cuts.ts';
import type { Registry } from '../schema/registry.ts';
import type { Schema } from '../schema/schema.ts';
import { withoutNull } from '../schema/types.ts';
import { findTable } from '../store/table-source.ts';
import type { StageVersion } from './versions.ts';

/** A connector that knows types gives one to every column that it captures as a plain string. */
export function lacksTypes({ type }: Schema): boolean {
  return type.fields
    .map((field) => withoutNull(field.type))
    .some((column) => column.type === 'string' && !column.logicalType && !column.postgres);
}

/** Whether every captured table that the stage depends on has its types in the log. */
export async function hasTypedTables(context: PartContext, registry: Registry, stage: StageConfig): Promise<boolean> {
  for (const table of new Set(tablesBehind(stage))) {
    if (table.origin === 'derived' || isExternalTable(table)) continue;
    const source = await findTable(context, registry, table);
    if (source?.writer?.kind === 'connector' && lacksTypes(source.schema)) return false;
  }
  return true;
}

export function hasReadInput(cut: StageCut | undefined): boolean {
  return Object.values(cut?.inputs ?? {}).some((offsets) => offsets.some((offset) => offset > 0));
}

/** Whether some of the version's output was computed without types. */
export function hasRunOnText(version: StageVersion | undefined, cut: StageCut | undefined): boolean {
  return version !== undefined && hasReadInput(cut) && version.typedSinceMs !== version.createdAtMs;
}

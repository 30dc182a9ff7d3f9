// The first release took every value that is captured as a string for text. So does this one, for as long as a table's
// schema comes from a connector of that release. The ledger's entry for a version says when that ended.

import { pause } from '../base/time.ts';
import type { StageConfig } from '../config/config.ts';
import { isExternalTable, tablesBehind } from '../config/graph.ts';
import type { PartContext } from '../coordination/context.ts';
import type { StageCut } from '../coordination/cuts.ts';
import type { PartName } from '../coordination/progress.ts';
import type { Registry } from '../schema/registry.ts';
import type { Schema } from '../schema/schema.ts';
import { withoutNull } from '../schema/types.ts';
import { findTable } from '../store/table-source.ts';
import { type StageVersion, StageVersions } from './versions.ts';

const TYPES_POLL_MS = 250;
const TYPES_WAIT_MS_MAX = 10_000;

/** A connector that knows types gives one to every column that it captures as a plain string. */
export function lacksTypes({ type }: Schema): boolean {
  return type.fields
    .map((field) => withoutNull(field.type))
    .some((column) => column.type === 'string' && !column.logicalType && !column.postgres);
}

/** The connectors whose tables the stage depends on, and which have not written those tables' types. */
export async function untypedWriters(
  context: PartContext,
  registry: Registry,
  stage: StageConfig,
): Promise<PartName[]> {
  const writers: PartName[] = [];
  for (const table of new Set(tablesBehind(stage))) {
    if (table.origin === 'derived' || isExternalTable(table)) continue;
    const source = await findTable(context, registry, table);
    if (source?.writer?.kind === 'connector' && lacksTypes(source.schema)) writers.push(source.writer);
  }
  return writers;
}

/** A new version that starts together with its upgraded connectors would begin before they have written the types. */
export async function awaitTypes(
  context: PartContext,
  registry: Registry,
  stage: StageConfig,
  stop: AbortSignal,
): Promise<void> {
  if (await new StageVersions(context).find(stage)) return;
  for (let waitedMs = 0; waitedMs < TYPES_WAIT_MS_MAX && !stop.aborted; waitedMs += TYPES_POLL_MS) {
    const [writer] = await untypedWriters(context, registry, stage);
    if (!writer) return;
    await pause(TYPES_POLL_MS, stop);
    if (context.stateOf(writer, await context.feed(writer).refresh(context.log)) !== 'running') return;
  }
}

export function hasReadInput(cut: StageCut | undefined): boolean {
  return Object.values(cut?.inputs ?? {}).some((offsets) => offsets.some((offset) => offset > 0));
}

/** Whether some of the version's output was computed without types. */
export function hasRunOnText(version: StageVersion | undefined, cut: StageCut | undefined): boolean {
  return version !== undefined && hasReadInput(cut) && version.typedSinceMs !== version.createdAtMs;
}

// Words a plan's warnings for `check` and `run`.

import type { Config, SourceConfig, StageConfig } from '../../config/config.ts';
import { sourcesRead, stagesOf, stageWriting } from '../../config/graph.ts';
import type { StagePlan } from '../../runtime/plan.ts';

function dependsOn(source: SourceConfig, stage: StageConfig): boolean {
  const writer = stageWriting(source);
  return writer !== undefined && (writer === stage || sourcesRead(writer).some((read) => dependsOn(read, stage)));
}

/** Names the stage, and every stage and index that its output reaches. */
function howToRebuild(config: Config, stage: StageConfig): string {
  const versions = stagesOf(config)
    .filter((other) => dependsOn(other, stage))
    .map(({ name, version }) => `version: ${version + 1} on ${name}`);
  const commands = config.indexes
    .usable()
    .filter(({ from }) => dependsOn(from, stage))
    .map(({ name }) => `\`evert index rebuild ${name}\``);
  const then = commands.length > 0 ? `, and then run ${commands.join(' and ')}` : '';
  return `to build version ${stage.version} of ${stage.name} again, with all that reads it, set ${versions.join(' and ')}${then}`;
}

/** A `rebuild` warning says nothing of a version that has had the types from its start. */
export function stageWarnings(config: Config, { stage, warnings = [] }: StagePlan, hasRunOnText: boolean): string[] {
  const shown = warnings.filter(({ kind }) => kind !== 'rebuild' || hasRunOnText);
  const lines = [...new Set(shown.map(({ place, message }) => `${place}: ${message}`))];
  return shown.some(({ kind }) => kind === 'rebuild') ? [...lines, howToRebuild(config, stage)] : lines;
}

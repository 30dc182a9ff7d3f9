// Words a plan's warnings for `check` and `run`.

import type { Config, SourceConfig, StageConfig } from '../../config/config.ts';
import { sourcesRead, stagesOf, stageWriting } from '../../config/graph.ts';
import { keyColumnsOf } from '../../runtime/lookups/key-column.ts';
import type { StagePlan } from '../../runtime/plan.ts';
import type { PlanWarning } from '../../runtime/warnings.ts';

function dependsOn(source: SourceConfig, stage: StageConfig): boolean {
  const writer = stageWriting(source);
  return writer !== undefined && (writer === stage || sourcesRead(writer).some((read) => dependsOn(read, stage)));
}

/** Names the stage, and every stage and index that its output reaches. */
function howToRebuild(config: Config, stage: StageConfig): string {
  const versions = stagesOf(config)
    .filter((other) => dependsOn(other, stage))
    .map(({ name, version }) => `version: ${version + 1} on ${name}`);
  const indexes = config.indexes.usable().filter(({ from }) => dependsOn(from, stage));
  const commands = indexes.flatMap(({ name }) => [`evert index rebuild ${name}`, `evert index cutover ${name}`]);
  // A rebuild is refused until the new version has written its topic.
  const steps = ['evert run --until-caught-up', ...commands].map((command) => `\`${command}\``);
  const then = `, and then run ${steps.join(', ')}`;
  return `to build version ${stage.version} of ${stage.name} again, with all that reads it, set ${versions.join(' and ')}${then}`;
}

/** Steps choose their keys as they run, so only the tables' own columns can be judged. */
function warningsOfStepsLookups({ stage, lookups }: StagePlan): PlanWarning[] {
  if (stage.kind !== 'steps') return [];
  const place = stage.place.at('tables');
  return lookups
    .flatMap((lookup) => keyColumnsOf(lookup, lookup.row.type))
    .flatMap(({ warnings, type, label }) => {
      const message = `the first release looked the ${type.name} ${label} up by its text, so it may have missed rows`;
      return type.order?.hasOneSpelling === false ? [...warnings, { kind: 'rebuild', message } as const] : warnings;
    })
    .map((warning) => ({ ...warning, place }));
}

/** A `rebuild` warning says nothing of a version that has had the types from its start. */
export function stageWarnings(config: Config, plan: StagePlan, hasRunOnText: boolean): string[] {
  const warnings = [...(plan.warnings ?? []), ...warningsOfStepsLookups(plan)];
  const shown = warnings.filter(({ kind }) => kind !== 'rebuild' || hasRunOnText);
  const lines = [...new Set(shown.map(({ place, message }) => `${place}: ${message}`))];
  return shown.some(({ kind }) => kind === 'rebuild') ? [...lines, howToRebuild(config, plan.stage)] : lines;
}

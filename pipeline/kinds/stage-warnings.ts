// Words a plan's warnings for `check` and `run`.

import type { Config, StageConfig } from '../../config/config.ts';
import { rebuildAdvice } from '../../config/migration-advice.ts';
import { keyColumnsOf } from '../../runtime/lookups/key-column.ts';
import type { StagePlan } from '../../runtime/plan.ts';
import type { PlanWarning } from '../../runtime/warnings.ts';

function howToRebuild(config: Config, stage: StageConfig): string {
  return `version ${stage.version} of ${stage.name} should be built again, with all that reads it. ${rebuildAdvice(config, stage)}`;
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

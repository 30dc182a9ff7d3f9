import { FOREVER_MS } from '../../base/time.ts';
import type { StepsConfig } from '../../config/config.ts';
import { stepsEngine } from '../../steps/engine.ts';
import { loadSteps } from '../../steps/load-steps.ts';
import { planSteps } from '../../steps/plan.ts';
import { outlineOperator } from './outlines.ts';
import { operatorTopics, stageKind } from './stage.ts';
export const stepsKind = stageKind<StepsConfig>({
  engine: stepsEngine,
  internalTopics: operatorTopics,

  async plan(steps, shapes) {
    const schemas = await shapes.inputsOf(steps);
    return schemas && planSteps(shapes.names, steps, schemas, await shapes.source.findVersion(steps));
  },

  async check(steps) {
    await loadSteps(steps);
  },

  lookupPolicy({ output, lookups }) {
    const isFoldWithoutTables = output === 'rows' && lookups.length === 0;
    return isFoldWithoutTables ? undefined : { beyondHistory: 'nearest', maxWaitMs: FOREVER_MS };
  },

  async outline(steps, shapes) {
    const common = outlineOperator(shapes.names, steps, await shapes.plan(steps));
    const loaded = (await loadSteps(steps)).map(({ name, kind }) => ({ name, kind }));
    return { section: 'steps', entry: { ...common, steps: loaded } };
  },
});

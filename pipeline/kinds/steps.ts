import type { StepsConfig } from '../../config/config.ts';
import { stepsEngine } from '../../steps/engine.ts';
import { loadSteps } from '../../steps/load-steps.ts';
import { planSteps } from '../../steps/plan.ts';
import { historyWarning } from '../history-gap.ts';
import { outlineOperator } from './outlines.ts';
import { operatorTopics, stageKind } from './stage.ts';
export const stepsKind = stageKind<StepsConfig>({
  engine: stepsEngine,
  internalTopics: operatorTopics,

  async plan(steps, shapes) {
    const schemas = await shapes.inputsOf(steps);
    return schemas && planSteps(shapes.names, steps, schemas);
  },

  async check(steps) {
    await loadSteps(steps);
  },

  async firstRunWarning(steps, deployment) {
    return steps.output === 'events' ? historyWarning(deployment, steps, 'nearest') : undefined;
  },

  async outline(steps, shapes) {
    const common = outlineOperator(shapes.names, steps, await shapes.plan(steps));
    const loaded = (await loadSteps(steps)).map(({ name, kind }) => ({ name, kind }));
    return { section: 'steps', entry: { ...common, steps: loaded } };
  },
});

import { aggregateEngine } from '../../aggregates/engine.ts';
import { planAggregate } from '../../aggregates/plan.ts';
import type { AggregateConfig } from '../../config/config.ts';
import { outlineOperator } from './outlines.ts';
import { operatorTopics, stageKind } from './stage.ts';
export const aggregateKind = stageKind<AggregateConfig>({
  engine: aggregateEngine,
  internalTopics: operatorTopics,
  lookupPolicy: () => undefined,

  async plan(aggregate, shapes) {
    const schemas = await shapes.inputsOf(aggregate);
    return schemas && planAggregate(shapes.names, aggregate, schemas, await shapes.source.findVersion(aggregate));
  },

  async outline(aggregate, shapes) {
    const common = outlineOperator(shapes.names, aggregate, await shapes.plan(aggregate));
    return { section: 'aggregates', entry: { ...common, window: aggregate.window ?? null } };
  },
});

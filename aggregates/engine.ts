import type { AggregateConfig } from '../config/config.ts';
import type { Engine, WorkerContext } from '../runtime/engine.ts';
import { operatorEngine } from '../runtime/operators/operator-engine.ts';
import { Aggregator } from './aggregator.ts';
import { planAggregate } from './plan.ts';

export function aggregateEngine(worker: WorkerContext, aggregate: AggregateConfig): Engine {
  return operatorEngine(worker, aggregate, async (schemas, version) => {
    const plan = planAggregate(worker.context.names, aggregate, schemas, version);
    return { plan, create: ({ layout, outputs }) => new Aggregator(plan, layout, outputs) };
  });
}

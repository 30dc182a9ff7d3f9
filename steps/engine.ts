import type { StepsConfig } from '../config/config.ts';
import type { Engine, WorkerContext } from '../runtime/engine.ts';
import { operatorEngine } from '../runtime/operators/operator-engine.ts';
import { loadSteps } from './load-steps.ts';
import { planSteps } from './plan.ts';
import { Stepper } from './stepper.ts';
import type { Guard } from './watch/guard.ts';

export function stepsEngine(worker: WorkerContext, config: StepsConfig, guard?: Guard): Engine {
  return operatorEngine(worker, config, async (schemas, version) => {
    const steps = await loadSteps(config);
    const plan = planSteps(worker.context.names, config, schemas, version);
    return { plan, create: (context) => new Stepper(plan, steps, context, guard) };
  });
}

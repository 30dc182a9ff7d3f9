import { explain } from '../base/errors.ts';
import { keepTrying } from '../base/retry.ts';
import type { PartConfig } from '../config/config.ts';
import type { Deployment } from './deployment.ts';
import type { Running } from './kinds/part-kind.ts';
import { partKindOf, shapesInLog } from './kinds.ts';
/** Runs a part until `stop` aborts, and starts it again after failures that can pass. */
export function supervise(deployment: Deployment, part: PartConfig, stop: AbortSignal): Promise<void> {
  const running: Running = { deployment, newShapes: () => shapesInLog(deployment), stop };
  const onRetry = (error: unknown): void => deployment.context.logger(part.name, `${explain(error)} Trying again.`);
  return keepTrying(() => partKindOf(part).run(part, running), stop, onRetry);
}

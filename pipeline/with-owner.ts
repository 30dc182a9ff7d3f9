import { TaskGroup } from '../base/tasks.ts';
import { pause } from '../base/time.ts';
import type { ConnectorConfig, IndexConfig } from '../config/config.ts';
import type { PartContext } from '../coordination/context.ts';
import { isFresh } from '../coordination/progress.ts';
import { CatchUp } from './catch-up.ts';
import type { Deployment } from './deployment.ts';
import { supervise } from './supervise.ts';

const OWNER_POLL_MS = 500;

/** Becomes the part's owner while the work lasts, as soon as there is no other. */
export function withOwner<T>(
  deployment: Deployment,
  part: ConnectorConfig | IndexConfig,
  signal: AbortSignal | undefined,
  work: (catchUp: CatchUp, signal: AbortSignal) => Promise<T>,
): Promise<T> {
  return TaskGroup.run(signal, (tasks) => {
    tasks.start(async (stop) => {
      await awaitVacancy(deployment.context, part, stop);
      await supervise(deployment, part, stop);
    });
    return work(new CatchUp(deployment, [part], tasks.signal), tasks.signal);
  });
}

/** Meanwhile it passes on what the owner says of its progress. */
async function awaitVacancy(
  context: PartContext,
  part: ConnectorConfig | IndexConfig,
  signal: AbortSignal,
): Promise<void> {
  const feed = context.feed(part);
  for (let said: string | undefined; !signal.aborted; await pause(OWNER_POLL_MS, signal)) {
    const latest = await feed.refresh(context.log);
    if (!context.hasOwner(part, latest)) return;
    if (latest?.note && latest.note !== said && isFresh(latest)) context.logger(part.name, latest.note);
    said = latest?.note;
  }
}

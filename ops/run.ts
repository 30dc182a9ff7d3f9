// What `evert run` does besides serving HTTP: it checks the parts, runs them, and runs the background tasks.

import { EvertError, explain, hasCode } from '../base/errors.ts';
import { TaskGroup } from '../base/tasks.ts';
import { MINUTE_MS, pause } from '../base/time.ts';
import type { PartConfig, StreamConfig } from '../config/config.ts';
import { isStage } from '../config/graph.ts';
import { Checker } from '../pipeline/checker.ts';
import type { Deployment } from '../pipeline/deployment.ts';
import { partKindOf } from '../pipeline/kinds.ts';
import { catchUpAll } from '../pipeline/parts.ts';
import { supervise } from '../pipeline/supervise.ts';
import { runThread } from '../pipeline/threads.ts';
import { subjectOf } from '../schema/registry.ts';
import { auditOnSchedule } from './audit/schedule.ts';

const WORKERS_MAX = 64;

export interface PartsOptions {
  /** Return once all that was in the inputs at the start has gone through every part. */
  readonly untilCaughtUp?: boolean;
  /** How many threads share the tasks of each stage. It is 1 by default. */
  readonly workers?: number;
  /** Stops the parts cleanly. */
  readonly signal?: AbortSignal;
}

/** Checks every part before it starts any, so that a mistake leaves nothing half made. */
export async function prepare(
  deployment: Deployment,
  parts: readonly PartConfig[],
  streams: readonly StreamConfig[],
): Promise<void> {
  const fault = await deployment.log.knownFault?.();
  if (fault) deployment.context.logger('log', `warning: ${fault}`);
  const checker = new Checker(deployment);
  for (const item of [...streams, ...parts]) {
    const { problems, warnings } = await checker.check(item);
    if (problems[0]) throw problems[0];
    if (item.kind !== 'stream' && partKindOf(item).logsOwnWarnings) continue;
    for (const warning of warnings) deployment.context.logger(item.name, `warning: ${warning}`);
  }
  for (const stream of streams) {
    await deployment.ensureStream(stream);
    if (!stream.external) await deployment.registry.register(subjectOf(stream.topic), stream.schema);
  }
}

/** Runs the parts until the signal aborts or one fails for good, which stops them all. */
export function runParts(deployment: Deployment, parts: readonly PartConfig[], options: PartsOptions): Promise<void> {
  const { workers = 1 } = options;
  if (!Number.isInteger(workers) || workers < 1 || workers > WORKERS_MAX) {
    throw new EvertError(
      'BAD_USAGE',
      `workers is not a whole number from 1 to ${WORKERS_MAX}`,
      'Give at most one for each core.',
    );
  }
  const stages = parts.filter(isStage).map(({ name }) => name);
  return TaskGroup.run(options.signal, async (tasks) => {
    for (let more = workers - 1; more > 0 && stages.length > 0; more--)
      tasks.start((signal) => runThread(deployment, stages, signal));
    let running = parts.length;
    // A connector stops at a migration that it cannot follow. The other parts go on, so that queries are still
    // answered.
    const goOnWithout = (part: PartConfig) => (error: unknown) => {
      if (!hasCode(error, 'TABLE_INCOMPATIBLE') || options.untilCaughtUp || --running === 0) throw error;
      deployment.context.logger(part.name, `stopped: ${explain(error)}`);
    };
    for (const part of parts) tasks.start((signal) => supervise(deployment, part, signal).catch(goOnWithout(part)));
    if (!options.untilCaughtUp) tasks.start((signal) => auditOnSchedule(deployment, parts, signal));
    tasks.start((signal) => maintain(deployment, signal));
    if (!options.untilCaughtUp) return tasks.ended();
    await catchUpAll(deployment, parts, tasks.signal).catch((error: unknown) => {
      if (!options.signal?.aborted) throw error;
      throw new EvertError(
        'INTERRUPTED',
        'stopped before it had caught up',
        'Run it again, and it goes on from there.',
      );
    });
  });
}

async function maintain({ log }: Deployment, signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    await log.maintain(signal);
    await pause(MINUTE_MS, signal);
  }
}

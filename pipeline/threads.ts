// Starts the threads that `--workers` asks for. worker-thread.ts is what they run.

import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { packageFile } from '../base/package-file.ts';
import type { Problem } from '../base/problem.ts';
import type { Config } from '../config/config.ts';
import type { Deployment } from './deployment.ts';
import { Relay, type Relayed } from './relay.ts';

export interface ThreadWork {
  readonly stageNames: readonly string[];
  /** With this a stage fails alone. Those that are `unchecked` must first pass their checks. */
  readonly keepGoing?: { readonly unchecked: readonly string[] };
}

/** A thread loads the config itself, since a config cannot be cloned. */
export interface ThreadData extends ThreadWork {
  readonly origin: Config['origin'];
}

/** Runs one more worker of each of these stages, until `stop` aborts. */
export async function runThread({ config, context }: Deployment, work: ThreadWork, stop: AbortSignal): Promise<void> {
  const workerData: ThreadData = { ...work, origin: { ...config.origin, env: { ...config.origin.env } } };
  const thread = new Worker(packageFile('dist/pipeline/worker-thread.js'), { workerData, execArgv: [] });
  const relay = new Relay(context.logger);
  const { threadId } = thread;
  let failureKeys: string[] = [];
  const adoptFailures = (problems: readonly Problem[]): void => {
    const before = failureKeys;
    failureKeys = problems.map((problem) => {
      const key = `${problem.name} in thread ${threadId}`;
      context.failures.set(key, problem);
      return key;
    });
    for (const key of before) if (!failureKeys.includes(key)) context.failures.delete(key);
  };
  thread.on('message', (posted: Relayed) => {
    relay.take(posted);
    if (posted.kind === 'metrics') adoptFailures(posted.failures);
  });
  const askToStop = (): void => thread.postMessage('stop');
  stop.addEventListener('abort', askToStop);
  if (stop.aborted) askToStop();
  try {
    await context.metrics.during(
      () => relay.readings,
      () => once(thread, 'exit'),
    );
  } finally {
    stop.removeEventListener('abort', askToStop);
    adoptFailures([]);
  }
  if (relay.failure) throw relay.failure;
  if (!stop.aborted) throw new Error('a thread of workers has ended by itself');
}

// Starts the threads that `--workers` asks for. worker-thread.ts is what they run.

import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { type ErrorCode, EvertError } from '../base/errors.ts';
import type { Reading } from '../base/metrics.ts';
import { packageFile } from '../base/package-file.ts';
import type { Config } from '../config/config.ts';
import type { Deployment } from './deployment.ts';

/** A thread loads the config itself, since a config cannot be cloned. */
export interface ThreadData {
  readonly stageNames: readonly string[];
  readonly origin: Config['origin'];
}

/** What a thread posts to the thread that started it. */
export type ThreadMessage =
  | { readonly kind: 'log'; readonly part: string; readonly message: string }
  | { readonly kind: 'metrics'; readonly readings: Reading[] }
  | { readonly kind: 'failure'; readonly code: ErrorCode; readonly message: string; readonly fix: string };

/** Runs one more worker of each of these stages, until `stop` aborts. */
export async function runThread(
  { config, context }: Deployment,
  stageNames: readonly string[],
  stop: AbortSignal,
): Promise<void> {
  const workerData: ThreadData = { stageNames, origin: { ...config.origin, env: { ...config.origin.env } } };
  const thread = new Worker(packageFile('dist/pipeline/worker-thread.js'), { workerData, execArgv: [] });
  let readings: Reading[] = [];
  let failure: EvertError | undefined;
  thread.on('message', (posted: ThreadMessage) => {
    if (posted.kind === 'log') context.logger(posted.part, posted.message);
    else if (posted.kind === 'metrics') readings = posted.readings;
    else failure = new EvertError(posted.code, posted.message, posted.fix);
  });
  stop.addEventListener('abort', () => thread.postMessage('stop'));
  if (stop.aborted) thread.postMessage('stop');
  await context.metrics.during(
    () => readings,
    () => once(thread, 'exit'),
  );
  if (failure) throw failure;
}

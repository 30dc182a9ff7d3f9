// More workers for the joins, each in a thread of its own.
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { type ErrorCode, EvertError } from '../base/errors.ts';
import type { Reading } from '../base/metrics.ts';
import { packageFile } from '../base/package-file.ts';
import type { Config } from '../config/config.ts';
import type { Deployment } from './deployment.ts';

export interface Orders {
  readonly joins: readonly string[];
  readonly origin: Config['origin'];
}

export type News =
  | { readonly line: [part: string, message: string] }
  | { readonly readings: Reading[] }
  | { readonly failure: [code: ErrorCode, message: string, fix: string] };

/** Runs one more worker of each join, until `stop` aborts. */
export async function runThread(
  { config, context }: Deployment,
  joins: readonly string[],
  stop: AbortSignal,
): Promise<void> {
  const orders: Orders = { joins, origin: { ...config.origin, env: { ...config.origin.env } } };
  const thread = new Worker(packageFile('dist/pipeline/worker-thread.js'), { workerData: orders, execArgv: [] });
  let [readings, failure] = [[] as Reading[], undefined as EvertError | undefined];
  thread.on('message', (news: News) => {
    if ('line' in news) context.logger(...news.line);
    else if ('readings' in news) readings = news.readings;
    else failure = new EvertError(...news.failure);
  });
  stop.addEventListener('abort', () => thread.postMessage('stop'));
  if (stop.aborted) thread.postMessage('stop');
  await context.metrics.during(
    () => readings,
    () => once(thread, 'exit'),
  );
  if (failure) throw failure;
}

// More workers for the joins, each in a thread of its own. This file is also what each thread runs.
import { once } from 'node:events';
import { parentPort, Worker, workerData } from 'node:worker_threads';
import { type ErrorCode, EvertError } from '../base/errors.ts';
import type { Reading } from '../base/metrics.ts';
import { TaskGroup } from '../base/tasks.ts';
import { SECOND_MS } from '../base/time.ts';
import type { Config } from '../config/config.ts';
import { loadConfig } from '../config/load.ts';
import { Deployment } from './deployment.ts';
import { supervise } from './supervise.ts';

interface Orders {
  readonly evertJoins: readonly string[];
  readonly origin: Config['origin'];
}

type News =
  | { readonly line: [part: string, message: string] }
  | { readonly readings: Reading[] }
  | { readonly failure: [code: ErrorCode, message: string, fix: string] };

/** Runs one more worker of each join, until `stop` aborts. */
export async function runThread(
  { config, site }: Deployment,
  joins: readonly string[],
  stop: AbortSignal,
): Promise<void> {
  const orders: Orders = { evertJoins: joins, origin: { ...config.origin, env: { ...config.origin.env } } };
  const thread = new Worker(new URL(import.meta.url), { workerData: orders });
  let [readings, failure] = [[] as Reading[], undefined as EvertError | undefined];
  thread.on('message', (news: News) => {
    if ('line' in news) site.logger(...news.line);
    else if ('readings' in news) readings = news.readings;
    else failure = new EvertError(...news.failure);
  });
  stop.addEventListener('abort', () => thread.postMessage('stop'));
  if (stop.aborted) thread.postMessage('stop');
  await site.metrics.during(
    () => readings,
    () => once(thread, 'exit'),
  );
  if (failure) throw failure;
}

async function obey({ evertJoins, origin }: Orders): Promise<void> {
  const tell = (news: News): void => parentPort!.postMessage(news);
  const stopping = new AbortController();
  parentPort!.once('message', () => stopping.abort()).unref();
  let deployment: Deployment | undefined;
  const reports = setInterval(() => tell({ readings: deployment?.site.metrics.read() ?? [] }), SECOND_MS);
  try {
    const opened = await Deployment.open(loadConfig(origin.path, origin.env), { logger: (...line) => tell({ line }) });
    deployment = opened;
    await TaskGroup.run(stopping.signal, (tasks) => {
      for (const join of opened.config.sources.usable()) {
        if (join.kind === 'join' && evertJoins.includes(join.name))
          tasks.start((signal) => supervise(opened, join, signal));
      }
      return tasks.ended();
    });
  } catch (error) {
    if (!(error instanceof EvertError)) throw error;
    tell({ failure: [error.code, error.message, error.fix] });
  } finally {
    clearInterval(reports);
    deployment?.close();
  }
}

if (workerData?.evertJoins) await obey(workerData);

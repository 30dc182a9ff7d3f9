// What a thread runs that is one more worker of each join.

import { parentPort, workerData } from 'node:worker_threads';
import { EvertError } from '../base/errors.ts';
import { TaskGroup } from '../base/tasks.ts';
import { SECOND_MS } from '../base/time.ts';
import { stagesOf } from '../config/graph.ts';
import { loadConfig } from '../config/load.ts';
import { Deployment } from './deployment.ts';
import { supervise } from './supervise.ts';
import type { News, Orders } from './threads.ts';

async function obey({ joins, origin }: Orders): Promise<void> {
  const tell = (news: News): void => parentPort!.postMessage(news);
  const stopping = new AbortController();
  parentPort!.once('message', () => stopping.abort()).unref();
  let deployment: Deployment | undefined;
  const reports = setInterval(() => tell({ readings: deployment?.context.metrics.read() ?? [] }), SECOND_MS);
  try {
    const opened = await Deployment.open(loadConfig(origin.path, origin.env), { logger: (...line) => tell({ line }) });
    deployment = opened;
    await TaskGroup.run(stopping.signal, (tasks) => {
      for (const stage of stagesOf(opened.config)) {
        if (joins.includes(stage.name)) tasks.start((signal) => supervise(opened, stage, signal));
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

await obey(workerData);

// The entry point of a thread that runs one more worker of each stage.

import { parentPort, workerData } from 'node:worker_threads';
import { EvertError } from '../base/errors.ts';
import type { Logger } from '../base/logger.ts';
import { TaskGroup } from '../base/tasks.ts';
import { SECOND_MS } from '../base/time.ts';
import { stagesOf } from '../config/graph.ts';
import { loadConfig } from '../config/load.ts';
import { Checker } from './checker.ts';
import { Deployment } from './deployment.ts';
import { supervise, superviseForever } from './supervise.ts';
import type { ThreadData, ThreadMessage } from './threads.ts';

function post(message: ThreadMessage): void {
  parentPort!.postMessage(message);
}

async function runWorkers({ stageNames, keepGoing, origin }: ThreadData): Promise<void> {
  const stopping = new AbortController();
  // The only message that a thread is sent asks it to stop.
  parentPort!.once('message', () => stopping.abort()).unref();
  let deployment: Deployment | undefined;
  const metricsTimer = setInterval(
    () =>
      post({
        kind: 'metrics',
        readings: deployment?.context.metrics.read() ?? [],
        failures: deployment?.context.failures.list() ?? [],
      }),
    SECOND_MS,
  );
  try {
    const logger: Logger = (part, message) => post({ kind: 'log', part, message });
    const opened = await Deployment.open(loadConfig(origin.path, origin.env), {
      logger,
      toleratesOutage: keepGoing !== undefined,
    });
    deployment = opened;
    await TaskGroup.run(stopping.signal, (tasks) => {
      for (const stage of stagesOf(opened.config)) {
        if (!stageNames.includes(stage.name)) continue;
        tasks.start(async (signal) => {
          if (!keepGoing) return supervise(opened, stage, signal);
          const checked = keepGoing.unchecked.includes(stage.name) ? await new Checker(opened).check(stage) : undefined;
          return superviseForever(opened, stage, { checkFailure: checked?.problems[0] }, signal);
        });
      }
      return tasks.ended();
    });
  } catch (error) {
    if (!(error instanceof EvertError)) throw error;
    // A thrown error would reach the other thread as a plain Error, and not as an EvertError.
    post({ kind: 'failure', code: error.code, message: error.message, fix: error.fix });
  } finally {
    clearInterval(metricsTimer);
    deployment?.close();
  }
}

await runWorkers(workerData);

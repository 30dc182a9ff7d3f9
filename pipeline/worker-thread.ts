// The entry point of a thread that runs one more worker of each stage.

import { parentPort, workerData } from 'node:worker_threads';
import { TaskGroup } from '../base/tasks.ts';
import { stagesOf } from '../config/graph.ts';
import { reloadConfig } from '../config/load.ts';
import { Checker } from './checker.ts';
import type { Deployment } from './deployment.ts';
import { type Relayed, relayedFailure, withRelayedDeployment } from './relay.ts';
import { supervise, superviseForever } from './supervise.ts';
import type { ThreadData } from './threads.ts';

function post(message: Relayed): void {
  parentPort!.postMessage(message);
}

const data: ThreadData = workerData;
const stopping = new AbortController();
// The only message that a thread is sent asks it to stop.
parentPort!.once('message', () => stopping.abort()).unref();

function runWorkers(deployment: Deployment): Promise<void> {
  const { stageNames, keepGoing } = data;
  return TaskGroup.run(stopping.signal, (tasks) => {
    for (const stage of stagesOf(deployment.config)) {
      if (!stageNames.includes(stage.name)) continue;
      tasks.start(async (signal) => {
        if (!keepGoing) return supervise(deployment, stage, signal);
        const checked = keepGoing.unchecked.includes(stage.name)
          ? await new Checker(deployment).check(stage)
          : undefined;
        return superviseForever(deployment, stage, { checkFailure: checked?.problems[0] }, signal);
      });
    }
    return tasks.ended();
  });
}

try {
  const options = { toleratesOutage: data.keepGoing !== undefined };
  await withRelayedDeployment(reloadConfig(data.origin), options, post, runWorkers);
} catch (error) {
  post(relayedFailure(error));
}

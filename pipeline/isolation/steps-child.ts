// Starts one process for a user's module of steps, and finds out how it ended.
// A thread would not do. Ending one while it is in the SQLite driver aborts the whole process, and so can its lack of
// memory.

import { fork } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { packageFile } from '../../base/package-file.ts';
import { SECOND_MS } from '../../base/time.ts';
import type { PartContext } from '../../coordination/context.ts';
import type { StepName } from '../../steps/load-steps.ts';
import { REPORT_FD, type Report, type Suspect } from '../../steps/watch/activity.ts';
import { Relay } from '../relay.ts';
import type { StepsJob, StepsMessage, StepsOrder } from './steps-job.ts';

/** How long a process has to stop by itself. Killing it is safe too, but the part is then shown as dead. */
const STOP_GRACE_MS = { inUsersCode: SECOND_MS, otherwise: 30 * SECOND_MS };
const CRASH_DUMP = /^(<--- Last few GCs|FATAL ERROR: |#$|-+ Native stack trace| 1: 0x)/;

export interface Ending {
  /** It is undefined if the module had not been loaded. */
  readonly steps: readonly StepName[] | undefined;
  /** It is undefined if the process did its job. */
  readonly death: 'timeout' | 'memory' | 'crash' | undefined;
  readonly suspect: Suspect | undefined;
}

/** What a process that runs a worker reports to. */
export interface Parent {
  readonly context: PartContext;
  /** The stage's key in `context.failures`. */
  readonly key: string;
  readonly stop: AbortSignal;
}

function onLines(stream: unknown, take: (line: string) => void): void {
  createInterface({ input: stream as Readable }).on('line', take);
}

/** Throws what the job threw. */
export async function runChild(job: StepsJob, parent?: Parent): Promise<Ending> {
  const child = fork(packageFile('dist/pipeline/isolation/steps-process.js'), [job.name], {
    execArgv: [],
    serialization: 'advanced',
    stdio: ['ignore', 'inherit', 'pipe', 'ipc', 'pipe', 'pipe'],
  });
  const relay = new Relay(parent?.context.logger ?? (() => undefined));
  let steps: Ending['steps'];
  let last: Report = {};
  let isDumping = false;
  let isOutOfMemory = false;
  child.on('message', (posted: StepsMessage) => {
    if (posted.kind === 'loaded') steps = posted.steps;
    else if (posted.kind !== 'committed') relay.take(posted);
    else if (parent?.context.failures.get(parent.key)) parent.context.failures.countCommit(parent.key);
    else send('recovered');
  });
  onLines(child.stdio[REPORT_FD], (line) => {
    last = JSON.parse(line);
  });
  // What the steps print is passed on, and the trace with which Node aborts is not.
  onLines(child.stderr, (line) => {
    isDumping ||= CRASH_DUMP.test(line);
    isOutOfMemory ||= isDumping && line.includes('out of memory');
    if (!isDumping && line !== '') process.stderr.write(`${line}\n`);
  });

  // A message is lost only if the process has ended, which is noticed anyway.
  const send = (message: StepsOrder): boolean => child.send(message, () => undefined);
  let killer: NodeJS.Timeout | undefined;
  const askToStop = (): void => {
    const askedAtMs = Date.now();
    send('stop');
    killer = setInterval(() => {
      if (last.suspect || !steps || Date.now() - askedAtMs > STOP_GRACE_MS.otherwise) child.kill('SIGKILL');
    }, STOP_GRACE_MS.inUsersCode);
  };
  send({ ...job, failure: parent?.context.failures.get(parent.key) });
  parent?.stop.addEventListener('abort', askToStop);
  try {
    const closed = once(child, 'close');
    const [code] = await (parent?.context.metrics.during(
      () => relay.readings,
      () => closed,
    ) ?? closed);
    if (relay.failure) throw relay.failure;
    const death = last.isTimedOut ? 'timeout' : isOutOfMemory ? 'memory' : 'crash';
    return { steps, death: code === 0 && steps ? undefined : death, suspect: last.suspect };
  } finally {
    parent?.stop.removeEventListener('abort', askToStop);
    clearInterval(killer);
  }
}

// Ends the steps' process when they take too long, or when its parent has ended. They cannot block this thread.
import { Socket } from 'node:net';
import { parentPort, workerData } from 'node:worker_threads';
import { Activity, keyOf, LIFELINE_FD, LOADING, report } from './activity.ts';

export interface WatchdogData {
  readonly memory: SharedArrayBuffer;
  /** For one event or timer. */
  readonly timeoutMs: number;
  /** For loading the module, and for code that a step has left to run later. */
  readonly blockedMsMax: number;
}

const TICK_MS = 100;
const { memory, timeoutMs, blockedMsMax }: WatchdogData = workerData;
const activity = new Activity(memory);
let seen = { count: 0, pulse: 0 };
/** Ticks are counted, and no clock is read, so that the time for which the whole process is frozen does not count. */
let stuckTicks = 0;
let hasSuspect = false;

function endProcess(): void {
  process.kill(process.pid, 'SIGKILL');
}

function tick(): void {
  const { count, pulse, isBusy, suspect } = activity;
  const hasMoved = activity.count !== seen.count || (!isBusy && pulse !== seen.pulse);
  seen = { count, pulse };
  if (hasMoved) {
    stuckTicks = 0;
    if (hasSuspect) report({});
    hasSuspect = false;
    return;
  }
  const isInStep = isBusy && suspect.key !== keyOf(LOADING, 0, 0);
  const isTimedOut = ++stuckTicks * TICK_MS >= (isInStep ? timeoutMs : blockedMsMax);
  hasSuspect = isInStep;
  // A slow step is named before its time is up, because it may use up the memory first.
  if (isInStep || isTimedOut) report({ suspect: isInStep ? suspect : undefined, isTimedOut });
  if (isTimedOut) endProcess();
}

// A report fails if the parent has just ended, and the error could not reach a main thread that is blocked.
process.on('uncaughtException', endProcess);
new Socket({ fd: LIFELINE_FD }).on('close', endProcess).resume();
setInterval(tick, TICK_MS);
parentPort!.postMessage('watching');

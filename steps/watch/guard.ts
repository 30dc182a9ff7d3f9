// Stands between the user's code and the process that runs it. It takes over that process's handlers of errors, so it is
// only for a process that Evert has started.
import { once } from 'node:events';
import { setImmediate } from 'node:timers/promises';
import { promiseHooks } from 'node:v8';
import { Worker } from 'node:worker_threads';
import { messageOf } from '../../base/errors.ts';
import { packageFile } from '../../base/package-file.ts';
import { every, MINUTE_MS } from '../../base/time.ts';
import { Activity, keyOf, LOADING, report, type Suspect, type Verdict } from './activity.ts';
import type { WatchdogData } from './watchdog-thread.ts';

const PULSE_EVERY_MS = 500;
const TRACED_MAX = 100_000;

export interface GuardOptions extends Omit<WatchdogData, 'memory'> {
  /** What earlier processes have been ended for. */
  readonly verdicts: readonly Verdict[];
  /** Whether to report each of the first events before it runs, because the last process ended with no suspect. */
  readonly isTracing: boolean;
}

export class Guard {
  private readonly activity = new Activity();
  private readonly verdicts: Map<string, Verdict>;
  private readonly carriedOut: string[] = [];
  /** What made each promise since the last commit. It is undefined while the steps have made none. */
  private makers: WeakMap<Promise<unknown>, Suspect> | undefined;
  private hasNewVerdict = false;
  private isInStep = false;
  private tracesLeft: number;
  private readonly isWarningDue = every(MINUTE_MS, { first: true });

  private constructor(
    { verdicts, isTracing }: GuardOptions,
    private readonly log: (message: string) => void,
  ) {
    this.verdicts = new Map(verdicts.map((verdict) => [verdict.key, verdict]));
    this.tracesLeft = isTracing ? TRACED_MAX : 0;
  }

  static async start(options: GuardOptions, log: (message: string) => void): Promise<Guard> {
    const guard = new Guard(options, log);
    const { activity } = guard;
    const { timeoutMs, blockedMsMax } = options;
    const workerData: WatchdogData = { memory: activity.memory, timeoutMs, blockedMsMax };
    setInterval(() => activity.beat(), PULSE_EVERY_MS).unref();
    await once(new Worker(packageFile('dist/steps/watch/watchdog-thread.js'), { workerData }), 'message');
    promiseHooks.onInit((promise: Promise<unknown>, parent?: Promise<unknown>) => guard.noteMaker(promise, parent));
    process.on('unhandledRejection', (error, promise) => guard.blame(error, promise));
    process.on('uncaughtException', (error) => guard.warn(error));
    process.exit = () => {
      throw new Error('it called process.exit');
    };
    return guard;
  }

  /** Runs the top level of the user's module, and the functions that make its steps. */
  async whileLoading<Result>(load: () => Promise<Result>): Promise<Result> {
    this.activity.begin(LOADING, 0, 0);
    return load().finally(() => this.activity.end());
  }

  /** Starts the clock for an event or a timer. If it gives a verdict instead, that must not be run. */
  enter(input: number, partition: number, offset: number): Verdict | undefined {
    const verdict = this.verdicts.size > 0 ? this.verdicts.get(keyOf(input, partition, offset)) : undefined;
    if (verdict) {
      this.carriedOut.push(verdict.key);
      return verdict;
    }
    this.isInStep = true;
    this.activity.begin(input, partition, offset);
    return undefined;
  }

  reach(step: number): void {
    this.activity.reach(step);
    if (this.tracesLeft > 0) report({ suspect: this.activity.suspect });
  }

  leave(): void {
    this.activity.end();
    this.isInStep = false;
    if (this.tracesLeft === 0) return;
    this.tracesLeft--;
    report({});
  }

  /** Says whether what has been run may be committed. If not, it must be run again, under the new verdicts. */
  async confirm(): Promise<boolean> {
    // Node tells of a rejection that nothing handles before the next turn of the event loop.
    if (this.makers) await setImmediate();
    const isConfirmed = !this.hasNewVerdict;
    if (isConfirmed) for (const key of this.carriedOut) this.verdicts.delete(key);
    this.carriedOut.length = 0;
    this.makers = undefined;
    this.hasNewVerdict = false;
    return isConfirmed;
  }

  private noteMaker(promise: Promise<unknown>, parent: Promise<unknown> | undefined): void {
    const maker = this.isInStep ? this.activity.suspect : parent && this.makers?.get(parent);
    if (!maker) return;
    this.makers ??= new WeakMap();
    this.makers.set(promise, maker);
  }

  private blame(error: unknown, promise: Promise<unknown>): void {
    const maker = this.makers?.get(promise);
    if (!maker) {
      this.warn(error);
      return;
    }
    this.verdicts.set(maker.key, { ...maker, reason: 'left a rejected promise', detail: messageOf(error) });
    this.hasNewVerdict = true;
  }

  /** The error's message is left out, because it may quote an event. */
  private warn(error: unknown): void {
    if (!this.isWarningDue()) return;
    const kind = error instanceof Error ? error.name : 'no Error';
    this.log(
      `warning: code that its module left to run later has failed (${kind}), and no event was undone for that. ` +
        'Take setTimeout, promises and callbacks out of the steps.',
    );
  }
}

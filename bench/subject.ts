// A process under test, and what Linux says that it has used.

import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { MINUTE_MS, pollUntil } from '../base/time.ts';

const TICKS_PER_SECOND = 100;
const WAIT_MS_MAX = 10 * MINUTE_MS;
const OUTPUT_KEPT = 20_000;

export interface Sample {
  readonly perSecond: number;
  readonly perCpuSecond: number;
  readonly peakMegabytes: number;
}

/** The CPU time of all of a process's threads together. */
export function cpuSecondsOf(pid: number): number {
  const [, afterName = ''] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ');
  const fields = afterName.split(' ');
  return (Number(fields[11]) + Number(fields[12])) / TICKS_PER_SECOND;
}

export class Subject {
  private static readonly running = new Set<Subject>();
  private readonly child: ChildProcess;
  private readonly exited: Promise<unknown>;
  private output = '';

  constructor(program: string, args: readonly string[], options: { cwd?: string; env?: NodeJS.ProcessEnv } = {}) {
    this.child = spawn(program, args, { ...options, stdio: ['ignore', 'pipe', 'pipe'] });
    this.exited = once(this.child, 'exit');
    for (const stream of [this.child.stdout!, this.child.stderr!]) {
      stream.on('data', (chunk) => {
        this.output = (this.output + chunk).slice(-OUTPUT_KEPT);
      });
    }
    Subject.running.add(this);
  }

  static async stopAll(): Promise<void> {
    await Promise.all([...Subject.running].map((subject) => subject.stop()));
  }

  get pid(): number {
    return this.child.pid!;
  }

  get cpuSeconds(): number {
    return cpuSecondsOf(this.pid);
  }

  get peakMegabytes(): number {
    return Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${this.child.pid}/status`, 'utf8'))![1]) / 1024;
  }

  /** Opens a timed window, and returns the function that closes it. */
  clock(): (records: number) => Sample {
    const startMs = performance.now();
    const startCpu = this.cpuSeconds;
    return (records) => ({
      perSecond: records / ((performance.now() - startMs) / 1000),
      perCpuSecond: records / (this.cpuSeconds - startCpu),
      peakMegabytes: this.peakMegabytes,
    });
  }

  /** Asks until the answer is true, and fails with the process's last output if it ends first. */
  async until(isDone: () => boolean | Promise<boolean>, everyMs = 20): Promise<void> {
    const ask = async (): Promise<true | undefined> => {
      // A JVM outlives its failed tasks.
      const hasFailed = this.child.exitCode !== null || /Task threw|Exception in thread/.test(this.output);
      if (hasFailed) throw new Error(`${this.child.spawnfile} has failed:\n${this.output}`);
      return (await isDone()) || undefined;
    };
    await pollUntil(ask, AbortSignal.timeout(WAIT_MS_MAX), everyMs);
  }

  /** Waits until the process has printed a match. */
  async printed(pattern: RegExp): Promise<RegExpExecArray> {
    await this.until(() => pattern.test(this.output), 5);
    return pattern.exec(this.output)!;
  }

  /** Waits for a command to end, and fails with its last output unless it has succeeded. */
  async succeeded(): Promise<void> {
    await this.exited;
    Subject.running.delete(this);
    if (this.child.exitCode !== 0) throw new Error(`${this.child.spawnfile} has failed:\n${this.output}`);
  }

  async stop(signal: NodeJS.Signals = 'SIGKILL'): Promise<void> {
    this.child.kill(signal);
    await this.exited;
    Subject.running.delete(this);
  }
}

/** Does what `Subject.clock` does, for work that the benchmark does itself. Its memory is the whole benchmark's. */
export function ownClock(): (records: number) => Sample {
  const startMs = performance.now();
  const startCpu = process.cpuUsage();
  return (records) => {
    const { user, system } = process.cpuUsage(startCpu);
    return {
      perSecond: records / ((performance.now() - startMs) / 1000),
      perCpuSecond: records / ((user + system) / 1e6),
      peakMegabytes: process.memoryUsage.rss() / 2 ** 20,
    };
  };
}

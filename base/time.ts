import { setTimeout } from 'node:timers/promises';

export const SECOND_MS = 1000;
export const MINUTE_MS = 60 * SECOND_MS;
export const HOUR_MS = 60 * MINUTE_MS;
export const DAY_MS = 24 * HOUR_MS;
export const WEEK_MS = 7 * DAY_MS;
/** A span that never ends. It is a finite number so that it survives JSON. */
export const FOREVER_MS = Number.MAX_SAFE_INTEGER;

/** Waits, and returns early without an error when the signal aborts. */
export async function pause(ms: number, signal?: AbortSignal): Promise<void> {
  await setTimeout(Math.max(0, ms), undefined, { signal }).catch(() => undefined);
}

/** Asks until the answer is not undefined. Throws the signal's reason once it aborts. */
export async function pollUntil<T>(ask: () => Promise<T | undefined>, signal: AbortSignal, everyMs = 50): Promise<T> {
  for (;;) {
    signal.throwIfAborted();
    const answer = await ask();
    if (answer !== undefined) return answer;
    await pause(everyMs, signal);
  }
}

/** Fails with `late` after the time, or when `gone` aborts, even if the work does not heed its signal. */
export function inTime<Result>(
  limitMs: number,
  late: () => Error,
  gone: AbortSignal | undefined,
  work: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  return new Promise((resolve, reject) => {
    gone?.throwIfAborted();
    const working = new AbortController();
    const stop = (reason: unknown): void => {
      reject(reason);
      working.abort(reason);
    };
    const leave = (): void => stop(gone!.reason);
    const timer = globalThis.setTimeout(() => stop(late()), limitMs);
    gone?.addEventListener('abort', leave);
    work(working.signal)
      .then(resolve, reject)
      .finally(() => {
        clearTimeout(timer);
        gone?.removeEventListener('abort', leave);
      });
  });
}

/** Returns a test that passes at most once in each period, and in the first only if asked to. */
export function every(periodMs: number, { first = false } = {}): () => boolean {
  let lastMs = first ? 0 : Date.now();
  return () => {
    if (Date.now() - lastMs < periodMs) return false;
    lastMs = Date.now();
    return true;
  };
}

export function isoTime(timeMs: number): string {
  return new Date(timeMs).toISOString();
}

export function formatSeconds(seconds: number): string {
  if (seconds < 90) return `${Math.ceil(seconds)} s`;
  return seconds < 90 * 60 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

/** Keeps work below a rate, without making up for time that was lost. */
export class Pace {
  private nextMs = Date.now();

  constructor(private readonly perSecond = Infinity) {}

  /** How much may be done in one go, so that the work is spread over each second. */
  get portion(): number {
    return Math.ceil(this.perSecond / 4);
  }

  async after(count: number, signal: AbortSignal): Promise<void> {
    this.nextMs = Math.max(Date.now(), this.nextMs + (count * SECOND_MS) / this.perSecond);
    if (this.nextMs > Date.now()) await pause(this.nextMs - Date.now(), signal);
  }
}

/** Lets one side sleep until the other has news. */
export class Bell {
  private readonly sleepers = new Set<() => void>();

  ring(): void {
    for (const wake of this.sleepers) wake();
  }

  wait(timeoutMs: number): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        clearTimeout(timer);
        this.sleepers.delete(wake);
        resolve();
      };
      const timer = globalThis.setTimeout(wake, timeoutMs);
      this.sleepers.add(wake);
    });
  }
}

import { EvertError } from '../../../base/errors.ts';
import { Semaphore } from '../../../base/semaphore.ts';
import { Thread } from '../../../base/thread.ts';
import type { ReaderApi } from './reader-thread.ts';

const THREADS_MAX = 8;
/** Reads that take longer than `SLOW_MS` may use this many threads. The others are kept for quick reads. */
const SLOW_THREADS_MAX = 4;
const SLOW_MS = 250;
const WAITING_MAX = 1000;
/** A thread costs memory, so one is added only for a read that has waited this long, and so is behind a slow one. */
const ADD_THREAD_AFTER_MS = 20;

type Reader = Thread<ReaderApi>;

/** Each read has a thread to itself, so a slow one blocks no other. */
export class ReaderPool {
  private readonly all = new Set<Reader>();
  private readonly idle: Reader[] = [];
  private readonly waiting: ((reader: Reader) => void)[] = [];
  private readonly slow = new Semaphore(SLOW_THREADS_MAX);

  async use<Result>(read: (reader: Reader) => Promise<Result>): Promise<Result> {
    const reader = this.idle.pop() ?? (this.all.size === 0 ? this.add() : await this.awaitReader());
    try {
      return await read(reader);
    } finally {
      if (reader.hasEnded) this.all.delete(reader);
      const next = this.waiting.shift();
      if (next) next(reader.hasEnded ? this.add() : reader);
      else if (!reader.hasEnded) this.idle.push(reader);
    }
  }

  /**
   * Runs a read that ends when its `stop` flag is set, which happens when the signal aborts. A read that turns out slow
   * while all threads for slow reads are taken is stopped too, and starts again when one of them is free.
   */
  async useStoppable<Result>(
    signal: AbortSignal,
    read: (reader: Reader, stop: Int32Array) => Promise<Result>,
  ): Promise<Result> {
    const stop = new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT));
    const halt = (): number => Atomics.store(stop, 0, 1);
    let hasSlowPermit = false;
    const attempt = (): Promise<Result> =>
      this.use((reader) => {
        signal.throwIfAborted();
        Atomics.store(stop, 0, 0);
        const timer = setTimeout(() => {
          hasSlowPermit ||= this.slow.tryAcquire();
          if (!hasSlowPermit) halt();
        }, SLOW_MS);
        return read(reader, stop).finally(() => clearTimeout(timer));
      });
    signal.addEventListener('abort', halt);
    try {
      return await attempt().catch(async (error: unknown) => {
        if (hasSlowPermit || Atomics.load(stop, 0) === 0) throw error;
        if (this.slow.waitingCount >= WAITING_MAX) throw tooMany();
        await this.slow.acquire(signal);
        hasSlowPermit = true;
        return attempt();
      });
    } finally {
      signal.removeEventListener('abort', halt);
      if (hasSlowPermit) this.slow.release();
    }
  }

  close(): void {
    for (const reader of this.all) void reader.close();
  }

  private add(): Reader {
    const reader: Reader = new Thread('dist/indexers/backends/sqlite/reader-thread.js');
    this.all.add(reader);
    return reader;
  }

  private awaitReader(): Promise<Reader> {
    if (this.waiting.length >= WAITING_MAX) throw tooMany();
    return new Promise((resolve) => {
      const timer = setTimeout(() => {
        if (this.all.size < THREADS_MAX) this.waiting.shift()?.(this.add());
      }, ADD_THREAD_AFTER_MS);
      this.waiting.push((reader) => {
        clearTimeout(timer);
        resolve(reader);
      });
    });
  }
}

function tooMany(): EvertError {
  return new EvertError('INDEX_UNAVAILABLE', `${WAITING_MAX} queries are waiting already`, 'Send fewer at a time.');
}

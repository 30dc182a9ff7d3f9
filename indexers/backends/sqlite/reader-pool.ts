import { EvertError } from '../../../base/errors.ts';
import { Semaphore } from '../../../base/semaphore.ts';
import { Thread } from '../../../base/thread.ts';
import { pause } from '../../../base/time.ts';
import { isTooLarge, LARGE_RESULTS_MAX, RESULT_SIZE_MAX, SMALL_RESULT_SIZE } from '../result-size.ts';
import type { ReadLimits } from './index-file.ts';
import type { ReaderApi } from './reader-thread.ts';

const THREADS_MAX = 8;
/** Reads that take longer than `SLOW_MS` may use this many threads. The others are kept for quick reads. */
const SLOW_THREADS_MAX = 4;
const SLOW_MS = 250;
const WAITING_MAX = 1000;
/** A thread costs memory, so one is added only when the queue has stood for this long, behind slow reads. */
const ADD_THREAD_AFTER_MS = 20;

/** By default each thread would let 48 MB of new garbage gather. */
const READER_MEMORY = { maxYoungGenerationSizeMb: 6 };

type Reader = Thread<ReaderApi>;

/** Each read has a thread to itself, so a slow one blocks no other. */
export class ReaderPool {
  private readonly all = new Set<Reader>();
  private readonly idle: Reader[] = [];
  private readonly waiting: ((reader: Reader) => void)[] = [];
  private readonly slow = new Semaphore(SLOW_THREADS_MAX);
  private readonly large = new Semaphore(LARGE_RESULTS_MAX);
  private isGrowing = false;
  private isClosed = false;

  async use<Result>(read: (reader: Reader) => Promise<Result>): Promise<Result> {
    const reader = this.idle.pop() ?? (this.all.size === 0 ? this.add() : await this.awaitReader());
    try {
      return await read(reader);
    } finally {
      this.giveBack(reader);
    }
  }

  /** A query that finds no room for a large result is tried as a small one. If it is not, it waits, and starts again. */
  async query<Result>(
    signal: AbortSignal,
    read: (reader: Reader, limits: ReadLimits) => Promise<Result>,
  ): Promise<Result> {
    const within = (sizeMax: number): Promise<Result> =>
      this.useStoppable(signal, (reader, stop) => read(reader, { stop, sizeMax }));
    if (!this.large.tryAcquire()) {
      try {
        return await within(SMALL_RESULT_SIZE);
      } catch (error) {
        if (!isTooLarge(error)) throw error;
      }
      if (this.large.waitingCount >= WAITING_MAX) throw tooMany();
      await this.large.acquire(signal);
    }
    return within(RESULT_SIZE_MAX).finally(() => this.large.release());
  }

  /**
   * Runs a read that ends when its `stop` flag is set, which happens when the signal aborts. A read that turns out slow
   * while all threads for slow reads are taken is stopped too, and starts again when one of them is free.
   */
  private async useStoppable<Result>(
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
    this.isClosed = true;
    for (const reader of this.all) void reader.close();
  }

  private giveBack(reader: Reader): void {
    if (reader.hasEnded) this.all.delete(reader);
    const next = this.waiting.shift();
    if (next) next(reader.hasEnded ? this.add() : reader);
    else if (!reader.hasEnded) this.idle.push(reader);
  }

  private add(): Reader {
    const reader: Reader = new Thread('dist/indexers/backends/sqlite/reader-thread.js', READER_MEMORY);
    this.all.add(reader);
    return reader;
  }

  private awaitReader(): Promise<Reader> {
    if (this.waiting.length >= WAITING_MAX) throw tooMany();
    const reader = new Promise<Reader>((resolve) => this.waiting.push(resolve));
    if (!this.isGrowing) void this.grow();
    return reader;
  }

  /** Threads are started one at a time, because a burst of quick reads is over before the first has started. */
  private async grow(): Promise<void> {
    this.isGrowing = true;
    while (this.waiting.length > 0 && this.all.size < THREADS_MAX) {
      const [first] = this.waiting;
      await pause(ADD_THREAD_AFTER_MS);
      if (this.isClosed) break;
      if (this.waiting[0] !== first) continue;
      const reader = this.add();
      await reader.call('start').catch(() => undefined);
      this.giveBack(reader);
    }
    this.isGrowing = false;
  }
}

function tooMany(): EvertError {
  return new EvertError('INDEX_UNAVAILABLE', `${WAITING_MAX} queries are waiting already`, 'Send fewer at a time.');
}

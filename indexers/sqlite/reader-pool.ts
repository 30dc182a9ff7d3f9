import { EvertError } from '../../base/errors.ts';
import { Thread } from '../../base/thread.ts';
import type { ReaderApi } from './reader-thread.ts';

const THREADS_MAX = 8;
const WAITING_MAX = 1000;
/** A query that has waited this long is behind a slow one, and gets a thread of its own. */
const PATIENCE_MS = 20;

type Reader = Thread<ReaderApi>;

/** Each read has a thread to itself, so a slow one holds up no other. */
export class ReaderPool {
  private readonly all = new Set<Reader>();
  private readonly idle: Reader[] = [];
  private readonly waiting: ((reader: Reader) => void)[] = [];

  async use<Result>(read: (reader: Reader) => Promise<Result>): Promise<Result> {
    const reader = this.idle.pop() ?? (this.all.size === 0 ? this.add() : await this.turn());
    try {
      return await read(reader);
    } finally {
      if (reader.hasEnded) this.all.delete(reader);
      const next = this.waiting.shift();
      if (next) next(reader.hasEnded ? this.add() : reader);
      else if (!reader.hasEnded) this.idle.push(reader);
    }
  }

  close(): void {
    for (const reader of this.all) void reader.close();
  }

  private add(): Reader {
    const reader: Reader = new Thread('dist/indexers/sqlite/reader-thread.js');
    this.all.add(reader);
    return reader;
  }

  private turn(): Promise<Reader> {
    if (this.waiting.length >= WAITING_MAX)
      throw new EvertError('INDEX_UNAVAILABLE', `${WAITING_MAX} queries are waiting already`, 'Send fewer at a time.');
    return new Promise((resolve) => {
      const timer = setTimeout(() => this.all.size < THREADS_MAX && this.waiting.shift()?.(this.add()), PATIENCE_MS);
      this.waiting.push((reader) => {
        clearTimeout(timer);
        resolve(reader);
      });
    });
  }
}

// Lets work be done at an exact point of the stream: where some transaction of our own commits.
import { randomUUID } from 'node:crypto';
import type { Database } from './database.ts';

export class Barriers {
  private readonly waiting = new Map<string, () => Promise<void>>();

  /** `prefix` tells our messages from others'. */
  constructor(readonly prefix: string) {}

  /** A heartbeat is a transaction, so it has a commit time, and moves the cut and the slot on. */
  async beat(database: Database, content = ''): Promise<void> {
    await database.query('write a heartbeat', 'SELECT pg_logical_emit_message(true, $1, $2::text)', [
      this.prefix,
      content,
    ]);
  }

  /** The stream runs `work` when it reaches the database's open transaction, or else this call. */
  async leave<T>(database: Database, signal: AbortSignal, work: () => Promise<T>): Promise<{ done: Promise<T> }> {
    const id = randomUUID();
    const done = new Promise<T>((resolve, reject) => {
      const giveUp = (): void => reject(signal.reason);
      signal.throwIfAborted();
      signal.addEventListener('abort', giveUp);
      this.waiting.set(id, async () => {
        resolve(await work());
        signal.removeEventListener('abort', giveUp);
      });
    });
    done.catch(() => undefined); // The caller may have failed before it waits.
    await this.beat(database, id);
    return { done };
  }

  /** Undefined for a heartbeat, and for a mark of an earlier run. */
  take(id: string): (() => Promise<void>) | undefined {
    const work = this.waiting.get(id);
    this.waiting.delete(id);
    return work;
  }
}

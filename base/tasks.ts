import { once, setMaxListeners } from 'node:events';

/** Work that runs side by side and ends together: when the body returns, the parent aborts, or any of it fails. */
export class TaskGroup {
  private readonly ending = new AbortController();
  private readonly running = new Set<Promise<void>>();
  private failure: { readonly error: unknown } | undefined;
  readonly signal: AbortSignal = this.ending.signal;

  private constructor() {
    setMaxListeners(0, this.signal);
  }

  /** Returns once all the tasks have ended, and throws the first failure. */
  static async run<T>(parent: AbortSignal | undefined, body: (tasks: TaskGroup) => Promise<T>): Promise<T> {
    const tasks = new TaskGroup();
    const unlink = link(parent, tasks.ending);
    const result = await body(tasks).catch((error: unknown) => tasks.fail(error));
    unlink();
    tasks.ending.abort();
    await Promise.all(tasks.running);
    if (tasks.failure) throw tasks.failure.error;
    return result as T;
  }

  /** Returns the function that stops this task alone. */
  start(work: (signal: AbortSignal) => Promise<void>): () => Promise<void> {
    const own = new AbortController();
    const unlink = link(this.signal, own);
    const ended: Promise<void> = work(own.signal)
      .catch((error: unknown) => this.fail(error))
      .finally(() => {
        unlink();
        this.running.delete(ended);
      });
    this.running.add(ended);
    return () => {
      own.abort();
      return ended;
    };
  }

  /** Resolves when the group is asked to end. */
  async ended(): Promise<void> {
    if (!this.signal.aborted) await once(this.signal, 'abort');
  }

  private fail(error: unknown): void {
    this.failure ??= { error };
    this.ending.abort();
  }
}

/**
 * Works on up to `countMax` items at once, and gives the results in order. After a failure or an abort it starts no
 * more, and throws once those under way have ended.
 */
export async function mapConcurrently<Item, Result>(
  items: readonly Item[],
  countMax: number,
  work: (item: Item) => Promise<Result>,
  signal?: AbortSignal,
): Promise<Result[]> {
  const results: Result[] = [];
  const failures: unknown[] = [];
  const queue = items.entries();
  const takeTurns = async (): Promise<void> => {
    for (const [index, item] of queue) {
      if (failures.length > 0) return;
      signal?.throwIfAborted();
      results[index] = await work(item);
    }
  };
  await Promise.all(
    Array.from({ length: countMax }, () => takeTurns().catch((error: unknown) => failures.push(error))),
  );
  if (failures.length > 0) throw failures[0];
  return results;
}

/** Makes the parent's abort reach the child, and returns the function that undoes this. */
function link(parent: AbortSignal | undefined, child: AbortController): () => void {
  const abort = (): void => child.abort(parent?.reason);
  if (parent?.aborted) abort();
  parent?.addEventListener('abort', abort);
  return () => parent?.removeEventListener('abort', abort);
}

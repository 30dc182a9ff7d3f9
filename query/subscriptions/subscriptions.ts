import { EvertError } from '../../base/errors.ts';
import { formatCount } from '../../base/format.ts';
import { Semaphore } from '../../base/semaphore.ts';
import { MINUTE_MS, Notifier } from '../../base/time.ts';
import type { Searcher } from '../searcher.ts';
import { type Parameter, textOf } from '../select/constants.ts';
import type { QueryResult, Select } from '../select/select.ts';
import { IndexWatcher } from './index-watcher.ts';
import { type Listener, LiveQuery } from './live-query.ts';

export interface SubscribeOptions {
  /** The values of `$1`, `$2` and so on. */
  readonly params?: readonly Parameter[];
  /** Ends the results, with no error. */
  readonly signal?: AbortSignal;
}

const LIVE_QUERIES_MAX = 10_000;
/** The limit on all results together, in characters of JSON. */
const HELD_LENGTH_MAX = 2 ** 27;
/** Only this many live queries run at once, so that ordinary queries do not wait behind them. */
const RUNNING_MAX = 2;

function full(problem: string): EvertError {
  return new EvertError('INDEX_UNAVAILABLE', problem, 'Subscribe to less, or try again later.');
}

/** The subscriptions of one process. Those with the same SQL and the same parameters share one live query. */
export class Subscriptions {
  private readonly queries = new Map<string, LiveQuery>();
  private readonly watchers = new Map<Searcher, IndexWatcher>();
  private readonly permits = new Semaphore(RUNNING_MAX);
  private heldLength = 0;

  constructor(private readonly searcherOf: (index: string) => Searcher) {}

  /** Returns the function that ends the subscription. The listener may be called before that. */
  add(select: Select, listener: Listener): () => void {
    const key = textOf([select.sql, select.params]);
    const query = this.queries.get(key) ?? this.start(key, select);
    query.add(listener);
    return () => {
      if (query.listeners.delete(listener) && query.listeners.size === 0) this.end(key, query);
    };
  }

  /** A slow reader misses the results in between, so nothing piles up. */
  async *results(select: Select, signal: AbortSignal | undefined): AsyncIterable<QueryResult> {
    const changed = new Notifier();
    const latest: { rows?: readonly string[]; failure?: { readonly error: unknown } } = {};
    const update = (more: typeof latest): void => {
      Object.assign(latest, more);
      changed.notifyAll();
    };
    const wake = (): void => changed.notifyAll();
    const end = this.add(select, {
      onResult: (rows) => update({ rows }),
      onChange: (_, rows) => update({ rows }),
      onError: (error) => update({ failure: { error } }),
    });
    signal?.addEventListener('abort', wake);
    try {
      while (!signal?.aborted) {
        const { rows, failure } = latest;
        latest.rows = undefined;
        if (rows) yield { rows: rows.map((row) => JSON.parse(row)) };
        else if (failure) throw failure.error;
        else await changed.wait(MINUTE_MS);
      }
    } finally {
      signal?.removeEventListener('abort', wake);
      end();
    }
  }

  close(): void {
    const error = new EvertError('INTERRUPTED', 'Evert has been closed', 'End a subscription before that.');
    for (const [key, query] of this.queries) this.fail(key, query, error);
  }

  private start(key: string, select: Select): LiveQuery {
    if (this.queries.size >= LIVE_QUERIES_MAX)
      throw full(`this process has ${formatCount(LIVE_QUERIES_MAX)} different subscriptions`);
    const searcher = this.searcherOf(select.index);
    if (!this.watchers.has(searcher)) this.watchers.set(searcher, new IndexWatcher(searcher));
    const query = new LiveQuery(select, searcher, this.permits);
    this.queries.set(key, query);
    const reserve = (growth: number): void => {
      if (growth > 0 && this.heldLength + growth > HELD_LENGTH_MAX)
        throw full("the results of this process's subscriptions have reached 128 MB");
      this.heldLength += growth;
    };
    query
      .run(this.watchers.get(searcher)!, reserve)
      .catch((error: unknown) => this.fail(key, query, error))
      .finally(() => reserve(-query.length));
    return query;
  }

  private fail(key: string, query: LiveQuery, error: unknown): void {
    const listeners = [...query.listeners];
    query.listeners.clear();
    this.end(key, query);
    for (const listener of listeners) listener.onError(error);
  }

  private end(key: string, query: LiveQuery): void {
    if (this.queries.get(key) === query) this.queries.delete(key);
    query.stop();
  }
}

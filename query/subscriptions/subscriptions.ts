import { EvertError } from '../../base/errors.ts';
import { formatCount } from '../../base/format.ts';
import { Semaphore } from '../../base/semaphore.ts';
import { Bell, MINUTE_MS } from '../../base/time.ts';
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

const FEEDS_MAX = 10_000;
/** In characters of JSON, of all the results together. */
const HELD_LENGTH_MAX = 2 ** 27;
/** So that queries which are asked once do not wait behind them. */
const RUNNING_MAX = 2;

function full(problem: string): EvertError {
  return new EvertError('INDEX_UNAVAILABLE', problem, 'Subscribe to less, or try again later.');
}

/** Those of one process. All who ask for the same SQL with the same parameters share one feed. */
export class Subscriptions {
  private readonly feeds = new Map<string, LiveQuery>();
  private readonly watches = new Map<Searcher, IndexWatcher>();
  private readonly turns = new Semaphore(RUNNING_MAX);
  private heldLength = 0;

  constructor(private readonly searcherOf: (index: string) => Searcher) {}

  /** Returns the function that ends the subscription. The listener may be called before that. */
  add(select: Select, listener: Listener): () => void {
    const key = textOf([select.sql, select.params]);
    const feed = this.feeds.get(key) ?? this.start(key, select);
    feed.add(listener);
    return () => {
      if (feed.listeners.delete(listener) && feed.listeners.size === 0) this.end(key, feed);
    };
  }

  /** A slow reader misses the results in between, so nothing piles up. */
  async *results(select: Select, signal: AbortSignal | undefined): AsyncIterable<QueryResult> {
    const news = new Bell();
    const latest: { rows?: readonly string[]; failure?: { readonly error: unknown } } = {};
    const tell = (more: typeof latest): void => {
      Object.assign(latest, more);
      news.ring();
    };
    const wake = (): void => news.ring();
    const end = this.add(select, {
      onResult: (rows) => tell({ rows }),
      onChange: (_, rows) => tell({ rows }),
      onError: (error) => tell({ failure: { error } }),
    });
    signal?.addEventListener('abort', wake);
    try {
      while (!signal?.aborted) {
        const { rows, failure } = latest;
        latest.rows = undefined;
        if (rows) yield { rows: rows.map((row) => JSON.parse(row)) };
        else if (failure) throw failure.error;
        else await news.wait(MINUTE_MS);
      }
    } finally {
      signal?.removeEventListener('abort', wake);
      end();
    }
  }

  close(): void {
    const error = new EvertError('INTERRUPTED', 'Evert has been closed', 'End a subscription before that.');
    for (const [key, feed] of this.feeds) this.fail(key, feed, error);
  }

  private start(key: string, select: Select): LiveQuery {
    if (this.feeds.size >= FEEDS_MAX) throw full(`this process has ${formatCount(FEEDS_MAX)} different subscriptions`);
    const searcher = this.searcherOf(select.index);
    if (!this.watches.has(searcher)) this.watches.set(searcher, new IndexWatcher(searcher));
    const feed = new LiveQuery(select, searcher, this.turns);
    this.feeds.set(key, feed);
    const lease = (growth: number): void => {
      if (growth > 0 && this.heldLength + growth > HELD_LENGTH_MAX)
        throw full("the results of this process's subscriptions have reached 128 MB");
      this.heldLength += growth;
    };
    feed
      .run(this.watches.get(searcher)!, lease)
      .catch((error: unknown) => this.fail(key, feed, error))
      .finally(() => lease(-feed.length));
    return feed;
  }

  private fail(key: string, feed: LiveQuery, error: unknown): void {
    const listeners = [...feed.listeners];
    feed.listeners.clear();
    this.end(key, feed);
    for (const listener of listeners) listener.onError(error);
  }

  private end(key: string, feed: LiveQuery): void {
    if (this.feeds.get(key) === feed) this.feeds.delete(key);
    feed.stop();
  }
}

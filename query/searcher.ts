import { EvertError } from '../base/errors.ts';
import type { Reading } from '../base/metrics.ts';
import { inTime, MINUTE_MS, pause, SECOND_MS } from '../base/time.ts';
import type { IndexDependencies } from '../indexers/backends/backends.ts';
import type { Definition } from '../indexers/generations/definition.ts';
import type { Generation } from '../indexers/generations/generations.ts';
import { lagBehind } from '../log/offsets.ts';
import { executeSearch, executeSql } from './execute.ts';
import { QuerySample } from './query-sample.ts';
import { Routing } from './routing.ts';
import type { SearchOptions, SearchResult } from './search.ts';
import type { Select, Table } from './select/select.ts';

const READY_WAIT_MS = MINUTE_MS;
const READY_POLL_MS = 100;
const AFTER_WAIT_MS = 10 * SECOND_MS;
const AFTER_POLL_MS = 20;

/** Waits until the definition's topic has what Postgres had committed at the LSN, and gives offsets that it lies below. */
export type LocateLsn = (definition: Definition, lsn: string, signal: AbortSignal) => Promise<readonly number[]>;

type Ask<Result> = (generation: Generation) => Promise<Result | undefined>;
type Asking = Pick<SearchOptions, 'after' | 'caller'>;

/** Answers from the generation that is the caller's, in any process. It never answers from a partial one. */
export class Searcher {
  private readonly routing: Routing;
  private readonly sample: QuerySample;
  /** By the number of the generation. */
  readonly counts = new Map<number, { ok: number; error: number; seconds: number }>();

  constructor(
    private readonly dependencies: IndexDependencies,
    private readonly index: string,
    private readonly locate: LocateLsn,
  ) {
    this.routing = new Routing(dependencies.context, index);
    this.sample = new QuerySample(dependencies.context, index);
  }

  async isReady(): Promise<boolean> {
    const live = await this.routing.route(undefined);
    if (!live) return false;
    const backend = await this.dependencies.backends.get(live.definition.backend);
    return !(backend.isLocal && this.routing.elsewhere) && (await backend.checkpoint(live))?.ready === true;
  }

  /** `anonymous` stands for a caller who gives no name. */
  async search(text: string, options: SearchOptions, signal?: AbortSignal, anonymous?: string): Promise<SearchResult> {
    const { after, caller = anonymous, ...asked } = options;
    const [result, generation] = await this.answer({ after, caller }, signal, (one) =>
      executeSearch(this.dependencies.backends, one, text, { ...asked, caller }, signal),
    );
    await this.sample.note({ text, options: asked });
    return options.caller === undefined ? result : { ...result, generation: generation.number };
  }

  async query(select: Select, asking: Asking, signal?: AbortSignal): Promise<Table> {
    const table = await this.queryAgain(select, asking, signal);
    await this.sample.note({ sql: select.sql, params: select.params });
    return table;
  }

  /** It is not sampled, or a subscription would crowd out all else. */
  async queryAgain(select: Select, asking: Asking, signal?: AbortSignal): Promise<Table> {
    const ask: Ask<Table> = (one) => executeSql(this.dependencies.backends, one, select, asking.caller, signal);
    return (await this.answer(asking, signal, ask))[0];
  }

  /** Stands for what the live generation holds. A query that starts afterwards sees at least that. */
  async version(): Promise<string> {
    const live = await this.routing.route(undefined);
    const checkpoint = live && (await (await this.dependencies.backends.get(live.definition.backend)).checkpoint(live));
    return [live?.id, checkpoint?.offsets, checkpoint?.syncedAtMs].join();
  }

  readings(): Reading[] {
    return [...this.counts].flatMap(([generation, { ok, error, seconds }]): Reading[] => {
      const labels = { index: this.index, generation };
      return [
        { name: 'evert_index_queries_total', labels: { ...labels, outcome: 'ok' }, value: ok },
        { name: 'evert_index_queries_total', labels: { ...labels, outcome: 'error' }, value: error },
        { name: 'evert_index_query_seconds_total', labels, value: seconds },
      ];
    });
  }

  private async answer<Result>(
    { after, caller }: Asking,
    signal: AbortSignal | undefined,
    ask: Ask<Result>,
  ): Promise<[Result, Generation]> {
    for (const deadlineMs = Date.now() + READY_WAIT_MS; Date.now() < deadlineMs && !signal?.aborted; ) {
      const generation = await this.routing.route(caller);
      const [outcome] = await Promise.allSettled([generation && this.attempt(generation, ask, after, signal)]);
      // The answer of a generation that the caller has left meanwhile could be newer than the next that it gets.
      if ((await this.routing.route(caller)) !== generation) continue;
      if (outcome.status === 'rejected') throw outcome.reason;
      if (outcome.value) return [outcome.value, generation!];
      await pause(READY_POLL_MS, signal);
    }
    const fix = 'Try again when `evert status` shows it without lag.';
    throw new EvertError('INDEX_UNAVAILABLE', `index ${this.index} has not been built yet`, fix);
  }

  private async attempt<Result>(
    generation: Generation,
    ask: Ask<Result>,
    after: string | undefined,
    signal: AbortSignal | undefined,
  ): Promise<Result | undefined> {
    const { backends } = this.dependencies;
    const { elsewhere } = this.routing;
    if (elsewhere && (await backends.get(generation.definition.backend)).isLocal)
      throw new EvertError(
        'INDEX_UNAVAILABLE',
        `index ${this.index} is served by ${elsewhere}`,
        'Search there, with the command or over HTTP.',
      );
    if (after !== undefined) await this.awaitLsn(generation, after, signal);
    const counts = this.counts.get(generation.number) ?? { ok: 0, error: 0, seconds: 0 };
    this.counts.set(generation.number, counts);
    const startMs = performance.now();
    try {
      const result = await ask(generation);
      if (result) counts.ok++;
      return result;
    } catch (error) {
      counts.error++;
      throw error;
    } finally {
      counts.seconds += (performance.now() - startMs) / SECOND_MS;
    }
  }

  private awaitLsn(generation: Generation, lsn: string, gone: AbortSignal | undefined): Promise<void> {
    const late = (): EvertError =>
      new EvertError(
        'INDEX_UNAVAILABLE',
        `index ${this.index} has not reached ${lsn} in ${AFTER_WAIT_MS / SECOND_MS} seconds`,
        'Take the LSN with pg_current_wal_insert_lsn() after the commit, and see in `evert status` that every part runs.',
      );
    return inTime(AFTER_WAIT_MS, late, gone, async (signal) => {
      const wanted = await this.locate(generation.definition, lsn, signal);
      const backend = await this.dependencies.backends.get(generation.definition.backend);
      while (lagBehind((await backend.checkpoint(generation))?.offsets, wanted) > 0) {
        await pause(AFTER_POLL_MS);
        signal.throwIfAborted();
      }
    });
  }
}

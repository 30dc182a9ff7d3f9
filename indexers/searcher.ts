import { EvertError } from '../base/errors.ts';
import type { Reading } from '../base/metrics.ts';
import { MINUTE_MS, pause, SECOND_MS } from '../base/time.ts';
import { lagBehind } from '../log/offsets.ts';
import type { Backends, Grounds } from './backends.ts';
import type { Definition } from './definition.ts';
import type { Generation } from './generations.ts';
import { checkQuery, misuse, resultOf, type SearchOptions, type SearchResult } from './query.ts';
import { QuerySample } from './query-sample.ts';
import { Routing } from './routing.ts';

const READY_WAIT_MS = MINUTE_MS;
const READY_POLL_MS = 100;
const AFTER_WAIT_MS = 10 * SECOND_MS;
const AFTER_POLL_MS = 20;

/** Waits until the definition's topic has what Postgres had committed at the LSN, and gives offsets that it lies below. */
export type LocateLsn = (definition: Definition, lsn: string, signal: AbortSignal) => Promise<readonly number[]>;

/** Undefined when the generation is not ready. */
export async function ask(
  backends: Backends,
  generation: Generation,
  text: string,
  options: SearchOptions,
): Promise<SearchResult | undefined> {
  const { backend: name } = generation.definition;
  const backend = await backends.get(name);
  if (!backend.search)
    throw misuse(`back end ${name} of index ${generation.index} cannot be searched`, 'Ask it directly.');
  const query = checkQuery(generation, text, options);
  const answer = await backend.search(generation, query);
  return answer && resultOf(generation, query, answer);
}

/** Answers from the generation that is the caller's, in any process. It never answers from a partial one. */
export class Searcher {
  private readonly routing: Routing;
  private readonly sample: QuerySample;
  /** By the number of the generation. */
  readonly counts = new Map<number, { ok: number; error: number; seconds: number }>();

  constructor(
    private readonly grounds: Grounds,
    private readonly index: string,
    private readonly locate: LocateLsn,
  ) {
    this.routing = new Routing(grounds.site, index);
    this.sample = new QuerySample(grounds.site, index);
  }

  async isReady(): Promise<boolean> {
    const live = await this.routing.route(undefined);
    if (!live) return false;
    const backend = await this.grounds.backends.get(live.definition.backend);
    return !(backend.isLocal && this.routing.elsewhere) && (await backend.checkpoint(live))?.ready === true;
  }

  /** `anonymous` stands for a caller who gives no name. */
  async search(text: string, options: SearchOptions, signal?: AbortSignal, anonymous?: string): Promise<SearchResult> {
    const caller = options.caller ?? anonymous;
    for (const deadlineMs = Date.now() + READY_WAIT_MS; Date.now() < deadlineMs && !signal?.aborted; ) {
      const generation = await this.routing.route(caller);
      const [outcome] = await Promise.allSettled([
        generation && this.attempt(generation, text, { ...options, caller }, signal),
      ]);
      // The answer of a generation that the caller has left meanwhile could be newer than the next that it gets.
      if ((await this.routing.route(caller)) !== generation) continue;
      if (outcome.status === 'rejected') throw outcome.reason;
      if (outcome.value) {
        await this.sample.note(text, options);
        return options.caller === undefined ? outcome.value : { ...outcome.value, generation: generation!.number };
      }
      await pause(READY_POLL_MS, signal);
    }
    const fix = 'Try again when `evert status` shows it without lag.';
    throw new EvertError('INDEX_UNAVAILABLE', `index ${this.index} has not been built yet`, fix);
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

  private async attempt(
    generation: Generation,
    text: string,
    options: SearchOptions,
    signal: AbortSignal | undefined,
  ): Promise<SearchResult | undefined> {
    const { backends } = this.grounds;
    const { elsewhere } = this.routing;
    if (elsewhere && (await backends.get(generation.definition.backend)).isLocal)
      throw new EvertError(
        'INDEX_UNAVAILABLE',
        `index ${this.index} is served by ${elsewhere}`,
        'Search there, with the command or over HTTP.',
      );
    if (options.after !== undefined) await this.awaitLsn(generation, options.after, signal);
    const counts = this.counts.get(generation.number) ?? { ok: 0, error: 0, seconds: 0 };
    this.counts.set(generation.number, counts);
    const startMs = performance.now();
    try {
      const result = await ask(backends, generation, text, options);
      if (result) counts.ok++;
      return result;
    } catch (error) {
      counts.error++;
      throw error;
    } finally {
      counts.seconds += (performance.now() - startMs) / SECOND_MS;
    }
  }

  private async awaitLsn(generation: Generation, lsn: string, gone: AbortSignal | undefined): Promise<void> {
    const patience = new AbortController();
    const fix =
      'Take the LSN with pg_current_wal_insert_lsn() after the commit, and see in `evert status` that every part runs.';
    const giveUp = (): void =>
      patience.abort(
        new EvertError(
          'INDEX_UNAVAILABLE',
          `index ${this.index} has not reached ${lsn} in ${AFTER_WAIT_MS / SECOND_MS} seconds`,
          fix,
        ),
      );
    const timer = setTimeout(giveUp, AFTER_WAIT_MS);
    gone?.addEventListener('abort', giveUp);
    try {
      const wanted = await this.locate(generation.definition, lsn, patience.signal);
      const backend = await this.grounds.backends.get(generation.definition.backend);
      while (lagBehind((await backend.checkpoint(generation))?.offsets, wanted) > 0) {
        await pause(AFTER_POLL_MS);
        patience.signal.throwIfAborted();
      }
    } finally {
      clearTimeout(timer);
      gone?.removeEventListener('abort', giveUp);
    }
  }
}

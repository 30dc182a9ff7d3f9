// Puts one search or query to one generation, within the time limit. Each gives undefined when that is not ready.
import { EvertError } from '../base/errors.ts';
import { SECOND_MS } from '../base/time.ts';
import type { Backend } from './backend.ts';
import type { Backends } from './backends.ts';
import type { Generation } from './generations.ts';
import { checkQuery, misuse, resultOf, type SearchOptions, type SearchResult, TIME_LIMIT_MS } from './query.ts';
import type { Select, Table } from './select/select.ts';
import type { SqlBackend } from './select/selection.ts';

const takesSql = (backend: Backend): backend is SqlBackend => 'selectGroups' in backend;

/** The caller is answered on time even by a back end that does not heed the signal. */
function inTime<Result>(
  { index }: Generation,
  gone: AbortSignal | undefined,
  read: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  return new Promise((resolve, reject) => {
    gone?.throwIfAborted();
    const reading = new AbortController();
    const stop = (reason: unknown): void => {
      reject(reason);
      reading.abort(reason);
    };
    const leave = (): void => stop(gone!.reason);
    const timer = setTimeout(() => {
      const problem = `index ${index} has not answered in ${TIME_LIMIT_MS / SECOND_MS} seconds`;
      stop(new EvertError('INDEX_UNAVAILABLE', problem, 'Narrow the query, or send fewer slow ones at a time.'));
    }, TIME_LIMIT_MS);
    gone?.addEventListener('abort', leave);
    read(reading.signal)
      .then(resolve, reject)
      .finally(() => {
        clearTimeout(timer);
        gone?.removeEventListener('abort', leave);
      });
  });
}

export async function askSearch(
  backends: Backends,
  generation: Generation,
  text: string,
  options: SearchOptions,
  gone: AbortSignal | undefined,
): Promise<SearchResult | undefined> {
  const { backend: name } = generation.definition;
  const backend = await backends.get(name);
  if (!backend.search)
    throw misuse(`back end ${name} of index ${generation.index} cannot be searched`, 'Ask it directly.');
  const query = checkQuery(generation, text, options);
  const answer = await inTime(generation, gone, async (signal) => backend.search!(generation, query, signal));
  return answer && resultOf(generation, query, answer);
}

export async function askSql(
  backends: Backends,
  generation: Generation,
  select: Select,
  caller: string | undefined,
  gone: AbortSignal | undefined,
): Promise<Table | undefined> {
  const { backend: name } = generation.definition;
  const backend = await backends.get(name);
  if (takesSql(backend)) return inTime(generation, gone, (signal) => select.run(backend, generation, signal, caller));
  throw misuse(
    `back end ${name} of index ${generation.index} does not answer SQL`,
    'Ask it directly, or keep the index on SQLite or OpenSearch.',
  );
}

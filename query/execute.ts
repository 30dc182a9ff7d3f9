// Runs one search or SQL query on one generation, within the time limit. Each gives undefined if that is not ready.
import { EvertError } from '../base/errors.ts';
import { SECOND_MS, withTimeout } from '../base/time.ts';
import { tuning } from '../base/tuning.ts';
import type { Backend } from '../indexers/backends/backend.ts';
import type { Backends } from '../indexers/backends/backends.ts';
import type { SqlBackend } from '../indexers/backends/selection.ts';
import type { Generation } from '../indexers/generations/generations.ts';
import { checkQuery, misuse, resultOf, type SearchOptions, type SearchResult } from './search.ts';
import type { Select, Table } from './select/select.ts';

const takesSql = (backend: Backend): backend is SqlBackend => 'selectGroups' in backend;

function tooSlow({ index }: Generation): () => EvertError {
  const problem = `index ${index} has not answered in ${tuning.queryTimeoutMs / SECOND_MS} seconds`;
  return () => new EvertError('INDEX_UNAVAILABLE', problem, 'Narrow the query, or send fewer slow ones at a time.');
}

export async function executeSearch(
  backends: Backends,
  generation: Generation,
  text: string,
  options: SearchOptions,
  callerSignal: AbortSignal | undefined,
): Promise<SearchResult | undefined> {
  const { backend: name } = generation.definition;
  const backend = await backends.get(name);
  if (!backend.search)
    throw misuse(`back end ${name} of index ${generation.index} cannot be searched`, 'Ask it directly.');
  const query = checkQuery(generation, text, options);
  const answer = await withTimeout(tuning.queryTimeoutMs, tooSlow(generation), callerSignal, async (signal) =>
    backend.search!(generation, query, signal),
  );
  return answer && resultOf(generation, query, answer);
}

export async function executeSql(
  backends: Backends,
  generation: Generation,
  select: Select,
  caller: string | undefined,
  callerSignal: AbortSignal | undefined,
): Promise<Table | undefined> {
  const { backend: name } = generation.definition;
  const backend = await backends.get(name);
  if (takesSql(backend))
    return withTimeout(tuning.queryTimeoutMs, tooSlow(generation), callerSignal, (signal) =>
      select.run(backend, generation, signal, caller),
    );
  throw misuse(
    `back end ${name} of index ${generation.index} does not answer SQL`,
    'Ask it directly, or keep the index on SQLite or OpenSearch.',
  );
}

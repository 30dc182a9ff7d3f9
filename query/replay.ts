// Gives verification the sampled queries of an index, in a form that it can run on any generation.
import type { Backends, IndexDependencies } from '../indexers/backends/backends.ts';
import type { RecentQueries, ReplayQuery } from '../indexers/generations/check-queries.ts';
import { executeSearch, executeSql } from './execute.ts';
import { QuerySample, type SampledQuery } from './query-sample.ts';
import { Select } from './select/select.ts';

const TOP_HITS = 10;

/** The top hits of a search are its first ids, and those of SQL are its first rows as JSON. */
function replayOf(backends: Backends, query: SampledQuery): ReplayQuery {
  return async (generation, signal) => {
    if ('sql' in query) {
      const table = await executeSql(backends, generation, new Select(query.sql, query.params), undefined, signal);
      return table?.rows.slice(0, TOP_HITS).map((row) => JSON.stringify(row));
    }
    const result = await executeSearch(backends, generation, query.text, { ...query.options, limit: TOP_HITS }, signal);
    return result?.hits.map(({ id }) => id);
  };
}

export function recentQueriesOf({ context, backends }: Pick<IndexDependencies, 'context' | 'backends'>): RecentQueries {
  return async (index) => (await new QuerySample(context, index).read()).map((query) => replayOf(backends, query));
}

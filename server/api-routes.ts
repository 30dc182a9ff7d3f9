import { EvertError } from '../base/errors.ts';
import { suggest } from '../base/nearest.ts';
import { parseFilters } from '../indexers/query.ts';
import type { Pipeline } from '../pipeline/pipeline.ts';
import { Refusal, type Request, type Route } from './http.ts';
import { metricsRoute } from './metrics-route.ts';

const SEARCH_PARAMETERS = ['q', 'filter', 'limit', 'offset'];

/** `served` are the indexes, and `joins` the joins, that must be ready before the process is. */
export function apiRoutes(pipeline: Pipeline, served: readonly string[], joins: readonly string[]): Route[] {
  const search = async ({ params: [name = ''], query, signal }: Request): Promise<unknown> => {
    const { indexes } = pipeline.deployment.config;
    if (!indexes.has(name))
      throw Refusal.of(404, 'NOT_FOUND', `there is no index "${name}"`, suggest(name, indexes.names()));
    const unknown = [...query.keys()].find((key) => !SEARCH_PARAMETERS.includes(key));
    if (unknown !== undefined) {
      throw new EvertError('BAD_USAGE', `there is no parameter "${unknown}"`, suggest(unknown, SEARCH_PARAMETERS));
    }
    const number = (key: string): number | undefined => (query.get(key) ? Number(query.get(key)) : undefined);
    const options = { filter: parseFilters(query.getAll('filter')), limit: number('limit'), offset: number('offset') };
    return pipeline.searcher(name).search(query.get('q') ?? '', options, signal);
  };
  const readiness = async (): Promise<unknown> => {
    const unready = served.find((name) => !pipeline.searcher(name).isReady);
    if (unready) throw Refusal.of(503, 'INDEX_UNAVAILABLE', `index ${unready} is still being built`, 'Try again.');
    const readings = pipeline.deployment.site.metrics.read();
    const loading = joins.find(
      (join) => !readings.some(({ name, labels }) => name === 'evert_join_ready' && labels.join === join),
    );
    const join = loading ?? readings.find(({ name, value }) => name === 'evert_join_ready' && value === 0)?.labels.join;
    if (join) throw Refusal.of(503, 'JOIN_UNAVAILABLE', `join ${join} is still loading its tables`, 'Try again.');
    return { ok: true };
  };
  return [
    { method: 'GET', path: /^\/v1\/indexes\/([^/]+)\/search$/, handle: search },
    { method: 'GET', path: /^\/v1\/status$/, handle: () => pipeline.status() },
    { method: 'GET', path: /^\/(v1\/health|healthz)$/, handle: async () => ({ ok: true }) },
    { method: 'GET', path: /^\/(v1\/ready|readyz)$/, handle: readiness },
    metricsRoute(pipeline.deployment.site.metrics),
  ];
}

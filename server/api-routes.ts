import { EvertError } from '../base/errors.ts';
import { suggest } from '../base/nearest.ts';
import { parseFilters } from '../indexers/query.ts';
import type { Pipeline } from '../pipeline/pipeline.ts';
import { Refusal, type Request, type Route } from './http.ts';

const SEARCH_PARAMETERS = ['q', 'filter', 'limit', 'offset'];

/** `served` are the indexes that must be ready before the process is healthy. */
export function apiRoutes(pipeline: Pipeline, served: readonly string[]): Route[] {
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
  const health = async (): Promise<unknown> => {
    const unready = served.find((name) => !pipeline.searcher(name).isReady);
    if (unready === undefined) return { ok: true };
    throw Refusal.of(503, 'INDEX_UNAVAILABLE', `index ${unready} is still being built`, 'Try again.');
  };
  return [
    { method: 'GET', path: /^\/v1\/indexes\/([^/]+)\/search$/, handle: search },
    { method: 'GET', path: /^\/v1\/status$/, handle: () => pipeline.status() },
    { method: 'GET', path: /^\/v1\/health$/, handle: health },
  ];
}

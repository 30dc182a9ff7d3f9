import type { Config } from '../config/config.ts';
import { selectParts, streamsOf } from '../pipeline/parts.ts';
import type { Pipeline } from '../pipeline/pipeline.ts';
import { prepare, type RunOptions, runParts } from '../pipeline/run.ts';
import { BuiltInRegistry } from '../schema/built-in-registry.ts';
import { consoleRoutes } from './console-routes.ts';
import { healthRoutes } from './health-routes.ts';
import { listen } from './http.ts';
import { indexRoutes } from './index-routes.ts';
import { ingestRoute } from './ingest-route.ts';
import { openApiRoute } from './openapi.ts';
import { pageRoutes } from './page-routes.ts';
import { queryRoute } from './query-route.ts';
import { registryRoutes } from './registry-routes.ts';
import { subscribeRoutes } from './subscribe-route.ts';
import { tableRoutes } from './table-routes.ts';

export interface ServeOptions extends RunOptions {
  /** The connectors, joins and indexes to run. All of them by default. */
  readonly names?: readonly string[];
}

/**
 * Runs parts, with the HTTP server beside them if there is an index among them or they are all.
 * Giving an address asks for the server in any case.
 */
export async function runAndServe(
  pipeline: Pipeline,
  options: ServeOptions,
  address?: Config['listen'],
): Promise<void> {
  const { deployment } = pipeline;
  const { config, registry, site } = deployment;
  const isEverything = !options.names?.length;
  const parts = selectParts(config, options.names);
  await prepare(deployment, parts, streamsOf(config, parts, isEverything));
  if (!address && (options.untilCaughtUp || !(isEverything || parts.some(({ kind }) => kind === 'index'))))
    return runParts(deployment, parts, options);
  const tokens = config.tokens.all();
  const routes = [
    ...healthRoutes(pipeline, parts),
    ...indexRoutes(pipeline),
    queryRoute(pipeline),
    ...subscribeRoutes(pipeline, tokens),
    ...pageRoutes(config.pagesDirectory),
    ingestRoute(pipeline),
    ...tableRoutes(pipeline),
    ...consoleRoutes(pipeline),
    ...(registry instanceof BuiltInRegistry ? registryRoutes(registry) : []),
  ];
  const door = { address: address ?? config.listen, tokens, pems: config.serverPems?.() };
  const server = await listen(door, [...routes, openApiRoute(routes)], site.logger);
  site.logger('server', `listening on ${server.url}`);
  await runParts(deployment, parts, options).finally(server.close);
}

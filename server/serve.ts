import { EvertError } from '../base/errors.ts';
import type { Config } from '../config/config.ts';
import { listen as listenAddress } from '../config/file-format.ts';
import { type PartsOptions, prepare, runParts } from '../ops/run.ts';
import type { Services } from '../ops/services.ts';
import { selectParts, streamsOf } from '../pipeline/parts.ts';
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

export interface RunOptions extends PartsOptions {
  /** Names the parts to run. By default all of them run. */
  readonly names?: readonly string[];
  /** `HOST:PORT` starts the HTTP server at that address, whichever parts run. False keeps it from starting. */
  readonly listen?: string | false;
}

function addressOf(given: RunOptions['listen']): Config['listen'] | undefined {
  const { data } = listenAddress.safeParse(given);
  if (data || !given) return data;
  throw new EvertError('BAD_USAGE', 'listen is not an address', 'Write HOST:PORT.');
}

/** Runs parts. By default the HTTP server runs beside them if no part is named, or if one of them is an index. */
export async function runAndServe(services: Services, options: RunOptions): Promise<void> {
  const address = addressOf(options.listen);
  const { deployment } = services;
  const { config, registry, context } = deployment;
  const isEverything = !options.names?.length;
  const parts = selectParts(config, options.names);
  await prepare(deployment, parts, streamsOf(config, parts, isEverything));
  const servesByDefault = !options.untilCaughtUp && (isEverything || parts.some(({ kind }) => kind === 'index'));
  if (!(options.listen ?? servesByDefault)) return runParts(deployment, parts, options);
  const tokens = config.tokens.all();
  const routes = [
    ...healthRoutes(services, parts),
    ...indexRoutes(services),
    queryRoute(services),
    ...subscribeRoutes(services, tokens),
    ...pageRoutes(config.pagesDirectory),
    ingestRoute(services),
    ...tableRoutes(services),
    ...consoleRoutes(services),
    ...(registry instanceof BuiltInRegistry ? registryRoutes(registry) : []),
  ];
  const serverOptions = { address: address ?? config.listen, tokens, pems: config.serverPems?.() };
  const server = await listen(serverOptions, [...routes, openApiRoute(routes)], context.logger);
  context.logger('server', `listening on ${server.url}`);
  await runParts(deployment, parts, options).finally(server.close);
}

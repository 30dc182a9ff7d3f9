import { EvertError } from '../base/errors.ts';
import { TaskGroup } from '../base/tasks.ts';
import { pause, SECOND_MS } from '../base/time.ts';
import type { Config, PartConfig } from '../config/config.ts';
import { listen as listenAddress } from '../config/file-format.ts';
import { prepare, prepareWhatCan } from '../ops/prepare.ts';
import { type FailFastOption, type PartsOptions, runParts, runPartsForever } from '../ops/run.ts';
import type { Services } from '../ops/services.ts';
import { selectParts, streamsOf } from '../pipeline/parts.ts';
import { BuiltInRegistry } from '../schema/built-in-registry.ts';
import { consoleRoutes } from './console-routes.ts';
import { healthRoutes } from './health-routes.ts';
import { type HttpServer, listen } from './http.ts';
import { indexRoutes } from './index-routes.ts';
import { ingestRoute } from './ingest-route.ts';
import { openApiRoute } from './openapi.ts';
import { pageRoutes } from './page-routes.ts';
import { queryRoute } from './query-route.ts';
import { registryRoutes } from './registry-routes.ts';
import { subscribeRoutes } from './subscribe-route.ts';
import { tableRoutes } from './table-routes.ts';

/** The server starts after the checks, unless they take longer than this, as they do when a server is silent. */
const CHECKS_FIRST_MS = 4 * SECOND_MS;

export interface RunOptions extends PartsOptions {
  /** Names the parts to run. By default all of them run. */
  readonly names?: readonly string[];
  /** `HOST:PORT` starts the HTTP server at that address, whichever parts run. False keeps it from starting. */
  readonly listen?: string | false;
  /**
   * A part that fails stops alone and is tried again, and a server that does not answer is tried for ever. It has no
   * effect with `untilCaughtUp`.
   */
  readonly keepGoing?: boolean;
}

function addressOf(given: RunOptions['listen']): Config['listen'] | undefined {
  const { data } = listenAddress.safeParse(given);
  if (data || !given) return data;
  throw new EvertError('BAD_USAGE', 'listen is not an address', 'Write HOST:PORT.');
}

/** Runs parts. By default the HTTP server runs beside them if no part is named, or if one of them is an index. */
export async function runAndServe(services: Services, options: RunOptions & FailFastOption): Promise<void> {
  const address = addressOf(options.listen);
  const { deployment } = services;
  const isEverything = !options.names?.length;
  const parts = selectParts(deployment.config, options.names);
  const streams = streamsOf(deployment.config, parts, isEverything);
  const servesByDefault = !options.untilCaughtUp && (isEverything || parts.some(({ kind }) => kind === 'index'));
  const isServing = Boolean(options.listen ?? servesByDefault);
  let server: HttpServer | undefined;
  try {
    if (!options.keepGoing || options.untilCaughtUp) {
      await prepare(deployment, parts, streams);
      if (isServing) server = await serve(services, parts, address);
      return await runParts(deployment, parts, options);
    }
    const startFailures = await TaskGroup.run(options.signal, (tasks) => {
      tasks.start(async (checked) => {
        await pause(CHECKS_FIRST_MS, checked);
        if (isServing && !checked.aborted) server = await serve(services, parts, address);
      });
      return prepareWhatCan(deployment, parts, streams, tasks.signal);
    });
    if (options.signal?.aborted) return;
    if (isServing) server ??= await serve(services, parts, address);
    await runPartsForever(deployment, parts, { ...options, startFailures, isServing });
  } finally {
    await server?.close();
  }
}

async function serve(
  services: Services,
  parts: readonly PartConfig[],
  address: Config['listen'] | undefined,
): Promise<HttpServer> {
  const { config, registry, context } = services.deployment;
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
  return server;
}

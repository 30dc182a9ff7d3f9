import { once } from 'node:events';
import { createServer, type IncomingMessage, type RequestListener, type ServerResponse } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { unescape as unescapeText } from 'node:querystring';
import { json } from 'node:stream/consumers';
import { type MatchFunction, match } from 'path-to-regexp';
import { EvertError, messageOf } from '../base/errors.ts';
import type { Logger } from '../base/logger.ts';
import { suggest } from '../base/nearest.ts';
import type { Config, Pems, TokenConfig } from '../config/config.ts';
import { isLoopback } from '../config/values.ts';
import { admit } from './access.ts';
import { Backlog } from './backlog.ts';
import { HttpError, Reply, type Request, type Route, toHttpError } from './routes.ts';
import { handleUpgrades } from './upgrades.ts';

export interface ServerOptions {
  readonly address: Config['listen'];
  readonly tokens: readonly TokenConfig[];
  readonly pems?: Pems;
}

export interface HttpServer {
  readonly url: string;
  close(): Promise<void>;
}

const BODY_BYTES_MAX = 2 ** 20;
const CONNECTIONS_MAX = 4096;
const CLOSE_GRACE_MS = 1000;
const SECURITY_HEADERS = {
  'cache-control': 'no-store',
  'content-security-policy':
    "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; frame-ancestors 'none'; form-action 'none'",
  'x-content-type-options': 'nosniff',
};

export async function listen(
  { address, tokens, pems }: ServerOptions,
  routes: readonly Route[],
  logger: Logger,
): Promise<HttpServer> {
  if (tokens.length === 0 && !isLoopback(address.host))
    throw new EvertError(
      'BAD_CONFIG',
      `${address.host} is not a loopback address, and the server has no tokens`,
      'Set server.tokens.',
    );
  // Parameters are decoded later, because the library would split a wildcard's value into segments.
  const matchers = routes.map((route) => ({
    route,
    match: match<Request['params']>(route.path, { sensitive: true, trailing: false, decode: false }),
  }));
  const backlog = new Backlog();
  const respond: RequestListener = async (request, response) => {
    const { status, type, body, headers } = await answer(request, response, matchers, tokens)
      .then((reply) => backlog.admit(reply, response))
      .catch((error: unknown) => {
        const httpError = toHttpError(error, logger);
        return new Reply(httpError.status, 'application/json', JSON.stringify(httpError.body));
      });
    if (status === 401) response.setHeader('www-authenticate', 'Bearer');
    if (status === 429) response.setHeader('retry-after', 1);
    response.writeHead(status, {
      ...SECURITY_HEADERS,
      ...headers,
      'content-type': type,
      'content-length': Buffer.byteLength(body),
    });
    response.end(body);
  };
  let server: ReturnType<typeof createServer | typeof createSecureServer>;
  let destroySockets: () => void;
  try {
    server = pems ? createSecureServer(pems, respond) : createServer(respond);
    destroySockets = handleUpgrades(server, routes, logger);
    server.maxConnections = CONNECTIONS_MAX;
    await once(server.listen(address), 'listening');
  } catch (error) {
    const problem = `cannot listen on ${address.host}:${address.port}: ${messageOf(error)}`;
    const isTaken = (error as NodeJS.ErrnoException).code === 'EADDRINUSE';
    const fix = isTaken
      ? 'Stop the process that does, or choose another port with --listen.'
      : 'Check server.listen and server.tls.';
    throw new EvertError('LISTEN_FAILED', problem, fix);
  }
  const bound = server.address() as AddressInfo;
  const close = async (): Promise<void> => {
    for (const { socket } of routes) socket?.close();
    const timer = setTimeout(() => {
      server.closeAllConnections();
      destroySockets();
    }, CLOSE_GRACE_MS);
    await once(server.close(), 'close');
    clearTimeout(timer);
  };
  const host = bound.family === 'IPv6' ? `[${bound.address}]` : bound.address;
  return { url: `${pems ? 'https' : 'http'}://${host}:${bound.port}`, close };
}

async function answer(
  request: IncomingMessage,
  response: ServerResponse,
  matchers: readonly { route: Route; match: MatchFunction<Request['params']> }[],
  tokens: ServerOptions['tokens'],
): Promise<Reply> {
  const [path = '', ...rest] = request.url!.split('?');
  const matching = matchers.flatMap(({ route, match }) => {
    const result = match(path);
    return result ? { route, params: result.params } : [];
  });
  const found = matching.find(({ route }) => route.method === request.method);
  if (matching.length === 0)
    throw HttpError.of(404, 'NOT_FOUND', 'there is no such route', '/v1/openapi.json lists them.');
  if (!found)
    throw HttpError.of(405, 'BAD_METHOD', 'the route does not take this method', `Use ${matching[0]!.route.method}.`);
  const { route } = found;
  const caller = admit(request, route, tokens);
  const query = new URLSearchParams(rest.join('?'));
  const valid = Object.keys(route.query ?? {});
  const unknown = route.query && [...query.keys()].find((key) => !valid.includes(key));
  if (unknown !== undefined)
    throw new EvertError('BAD_USAGE', `there is no parameter "${unknown}"`, suggest(unknown, valid));
  const gone = new AbortController();
  response.once(
    'close',
    () => response.writableEnded || gone.abort(HttpError.of(499, 'INTERRUPTED', 'the caller has gone', '')),
  );
  const params = Object.fromEntries(Object.entries(found.params).map(([name, text]) => [name, unescapeText(text)]));
  const result = await route.handle({
    params,
    query,
    caller,
    signal: gone.signal,
    raw: request,
    body: () => readBody(request),
  });
  if (result instanceof Reply) return result;
  return typeof route.response === 'string'
    ? new Reply(200, route.response, result as string)
    : new Reply(200, 'application/json', JSON.stringify(result));
}

async function readBody(request: IncomingMessage): Promise<unknown> {
  const { 'content-type': type = '', 'content-length': length } = request.headers;
  // A form in a web page cannot send this type.
  if (!/^application\/([\w.]+\+)?json\b/i.test(type)) {
    throw HttpError.of(415, 'BAD_INPUT', 'the body is not declared as JSON', 'Send Content-Type: application/json.');
  }
  if (!(Number(length) <= BODY_BYTES_MAX)) {
    throw HttpError.of(
      length ? 413 : 411,
      'BAD_INPUT',
      `the body may have ${BODY_BYTES_MAX} bytes`,
      'Send less, with a Content-Length.',
    );
  }
  return json(request).catch(() => {
    throw HttpError.of(400, 'BAD_INPUT', 'the body is not valid JSON', 'Correct it.');
  });
}

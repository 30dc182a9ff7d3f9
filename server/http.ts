import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { unescape as unescapeText } from 'node:querystring';
import { json } from 'node:stream/consumers';
import { type ErrorCode, EvertError, explain, messageOf } from '../base/errors.ts';
import type { Logger } from '../base/logger.ts';

export interface Request {
  /** What the route's pattern captured, decoded. */
  readonly params: readonly string[];
  readonly query: URLSearchParams;
  /** Aborts when the caller has gone. */
  readonly signal: AbortSignal;
  body(): Promise<unknown>;
}

export interface Route {
  readonly method: 'GET' | 'POST';
  readonly path: RegExp;
  handle(request: Request): Promise<unknown>;
}

/** An answer that is not JSON. */
export class TextReply {
  constructor(
    readonly contentType: string,
    readonly text: string,
  ) {}
}

/** An answer other than 200. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    readonly body: unknown,
  ) {
    super(`status ${status}`);
  }

  static of(status: number, code: string, message: string, fix: string): Refusal {
    return new Refusal(status, { error: { code, message, fix } });
  }
}

export interface HttpServer {
  readonly url: string;
  close(): Promise<void>;
}

const BODY_BYTES_MAX = 2 ** 20;
const CONNECTIONS_MAX = 4096;
const CLOSE_GRACE_MS = 1000;
const LOOPBACK_HOST = /^(localhost|127(\.\d+){3}|\[::1\])(:\d+)?$/i;
const STATUSES: Partial<Record<ErrorCode, number>> = { BAD_USAGE: 400, INDEX_UNAVAILABLE: 503, LOG_UNREACHABLE: 503 };

export async function listen(
  address: { host: string; port: number },
  routes: readonly Route[],
  logger: Logger,
): Promise<HttpServer> {
  const server = createServer(async (request, response) => {
    const reply = await answer(request, response, routes).then(
      (body) => ({ status: 200, body }),
      (error: unknown) => refusalOf(error, logger),
    );
    const { contentType, text } =
      reply.body instanceof TextReply ? reply.body : new TextReply('application/json', JSON.stringify(reply.body));
    response.writeHead(reply.status, { 'content-type': contentType, 'content-length': Buffer.byteLength(text) });
    response.end(text);
  });
  server.maxConnections = CONNECTIONS_MAX;
  try {
    await once(server.listen(address), 'listening');
  } catch (error) {
    const problem = `cannot listen on ${address.host}:${address.port}: ${messageOf(error)}`;
    throw new EvertError('LISTEN_FAILED', problem, 'Stop the process that does, or choose another port with --listen.');
  }
  const bound = server.address() as AddressInfo;
  const close = async (): Promise<void> => {
    const timer = setTimeout(() => server.closeAllConnections(), CLOSE_GRACE_MS);
    await once(server.close(), 'close');
    clearTimeout(timer);
  };
  return { url: `http://${bound.family === 'IPv6' ? `[${bound.address}]` : bound.address}:${bound.port}`, close };
}

async function answer(request: IncomingMessage, response: ServerResponse, routes: readonly Route[]): Promise<unknown> {
  // A web page could otherwise reach us through a name of its own that it points at this machine.
  if (!LOOPBACK_HOST.test(request.headers.host ?? '')) {
    throw Refusal.of(
      403,
      'BAD_HOST',
      'the Host header is not a loopback address',
      'Have a proxy send Host: localhost.',
    );
  }
  const [path = '', ...query] = request.url!.split('?');
  const matching = routes.filter((route) => route.path.test(path));
  const route = matching.find(({ method }) => method === request.method);
  if (matching.length === 0) throw Refusal.of(404, 'NOT_FOUND', 'there is no such route', 'Check the path.');
  if (!route) throw Refusal.of(405, 'BAD_METHOD', 'the route does not take this method', `Use ${matching[0]!.method}.`);
  const gone = new AbortController();
  response.once('close', () => response.writableEnded || gone.abort());
  const params = route.path
    .exec(path)!
    .slice(1)
    .map((param) => unescapeText(param ?? ''));
  return route.handle({
    params,
    query: new URLSearchParams(query.join('?')),
    signal: gone.signal,
    body: () => readBody(request),
  });
}

async function readBody(request: IncomingMessage): Promise<unknown> {
  const { 'content-type': type = '', 'content-length': length } = request.headers;
  // A form in a web page cannot send this type.
  if (!/^application\/([\w.]+\+)?json\b/i.test(type)) {
    throw Refusal.of(415, 'BAD_INPUT', 'the body is not declared as JSON', 'Send Content-Type: application/json.');
  }
  if (!(Number(length) <= BODY_BYTES_MAX)) {
    throw Refusal.of(
      length ? 413 : 411,
      'BAD_INPUT',
      `the body may have ${BODY_BYTES_MAX} bytes`,
      'Send less, with a Content-Length.',
    );
  }
  return json(request).catch(() => {
    throw Refusal.of(400, 'BAD_INPUT', 'the body is not valid JSON', 'Correct it.');
  });
}

function refusalOf(error: unknown, logger: Logger): Refusal {
  if (error instanceof Refusal) return error;
  if (error instanceof EvertError) return Refusal.of(STATUSES[error.code] ?? 500, error.code, error.message, error.fix);
  logger('server', explain(error));
  return Refusal.of(500, 'INTERNAL', 'the request failed', "See the server's log.");
}

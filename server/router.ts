import type { IncomingMessage, ServerResponse } from 'node:http';
import { unescape as percentDecode } from 'node:querystring';
import { type MatchFunction, match } from 'path-to-regexp';
import { EvertError } from '../base/errors.ts';
import { suggest } from '../base/nearest.ts';
import type { TokenConfig } from '../config/config.ts';
import { authorize } from './access.ts';
import { HttpError } from './http-error.ts';
import { jsonBody } from './json-body.ts';
import { Reply, type Request, type Route } from './routes.ts';
import { Uploads } from './uploads.ts';

const BODY_BYTES_MAX = 2 ** 20;
/** With a decoder, the library would split a wildcard's value into segments. */
const MATCH_OPTIONS = { sensitive: true, trailing: false, decode: false } as const;

/** Finds a request's route, checks the caller's access, and calls the route's handler. */
export class Router {
  private readonly uploads = new Uploads();
  private readonly matchers: readonly { route: Route; match: MatchFunction<Request['params']> }[];

  constructor(
    routes: readonly Route[],
    private readonly tokens: readonly TokenConfig[],
  ) {
    this.matchers = routes.map((route) => ({ route, match: match(route.path, MATCH_OPTIONS) }));
  }

  async dispatch(request: IncomingMessage, response: ServerResponse): Promise<Reply> {
    const [path = '', ...rest] = request.url!.split('?');
    const { route, params } = this.find(request.method, path);
    const caller = authorize(request, route, this.tokens);
    const query = new URLSearchParams(rest.join('?'));
    if (route.query) refuseUnknownParameters(query, Object.keys(route.query));
    const signal = disconnectSignal(response);
    const result = await route.handle({
      params,
      query,
      caller,
      signal,
      raw: request,
      body: () => readBody(request, this.uploads),
    });
    if (result instanceof Reply) return result;
    return typeof route.response === 'string'
      ? new Reply(200, route.response, result as string)
      : new Reply(200, 'application/json', jsonBody(result));
  }

  private find(method: string | undefined, path: string): { route: Route; params: Request['params'] } {
    let allowed: Route['method'] | undefined;
    for (const { route, match } of this.matchers) {
      const found = match(path);
      if (!found) continue;
      if (route.method === method) return { route, params: decoded(found.params) };
      allowed ??= route.method;
    }
    if (allowed) throw HttpError.of(405, 'BAD_METHOD', 'the route does not take this method', `Use ${allowed}.`);
    throw HttpError.of(404, 'NOT_FOUND', 'there is no such route', '/v1/openapi.json lists them.');
  }
}

/** A malformed escape such as `%zz` stays as it is, where decodeURIComponent would throw. */
function decoded(params: Request['params']): Request['params'] {
  return Object.fromEntries(Object.entries(params).map(([name, text]) => [name, percentDecode(text)]));
}

function refuseUnknownParameters(query: URLSearchParams, known: readonly string[]): void {
  const unknown = [...query.keys()].find((name) => !known.includes(name));
  if (unknown !== undefined)
    throw new EvertError('BAD_USAGE', `there is no parameter "${unknown}"`, suggest(unknown, known));
}

function disconnectSignal(response: ServerResponse): AbortSignal {
  const controller = new AbortController();
  response.once('close', () => {
    if (!response.writableEnded) controller.abort(HttpError.of(499, 'INTERRUPTED', 'the caller has gone', ''));
  });
  return controller.signal;
}

async function readBody(request: IncomingMessage, uploads: Uploads): Promise<unknown> {
  const { 'content-type': type = '', 'content-length': length } = request.headers;
  // An HTML form cannot send this type, so a form on another site cannot call a route.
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
  const body = await uploads.during(request, (upload) => upload.read(BODY_BYTES_MAX));
  try {
    return JSON.parse(new TextDecoder().decode(body));
  } catch {
    throw HttpError.of(400, 'BAD_INPUT', 'the body is not valid JSON', 'Correct it.');
  }
}

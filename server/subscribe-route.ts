import { readFile } from 'node:fs/promises';
import { WebSocketServer } from 'ws';
import { packageFile } from '../base/package-file.ts';
import type { TokenConfig } from '../config/config.ts';
import type { Services } from '../ops/services.ts';
import { authorizeToken, checkOrigin, tokenOf } from './access.ts';
import { HttpError } from './http-error.ts';
import type { Route } from './routes.ts';
import { Subscriber } from './subscriber.ts';

const MESSAGE_BYTES_MAX = 2 ** 16;
const GOING_AWAY = 1001;

/** Returns the routes of the WebSocket for subscriptions, and of its client for browsers. */
export function subscribeRoutes(services: Services, tokens: readonly TokenConfig[]): Route[] {
  const server = new WebSocketServer({ noServer: true, maxPayload: MESSAGE_BYTES_MAX });
  const checkToken = (token: string): void => {
    if (tokens.length > 0) authorizeToken(token, 'query', tokens);
  };
  const socket: Route['socket'] = {
    accept(request, stream, head) {
      checkOrigin(request, tokens);
      // A browser cannot give a WebSocket a header, so a page sends its token in the first message.
      const hasToken = request.headers.authorization !== undefined;
      if (hasToken) checkToken(tokenOf(request));
      const access = { isAuthorized: hasToken || tokens.length === 0, checkToken };
      server.handleUpgrade(request, stream, head, (opened) =>
        new Subscriber(opened, access, services.subscriptions, services.deployment.context.logger).serve(),
      );
    },
    close() {
      for (const client of server.clients) client.close(GOING_AWAY);
    },
  };
  return [
    {
      method: 'GET',
      path: '/v1/subscribe',
      summary: 'Subscriptions to queries',
      needs: 'nothing',
      isUndocumented: true,
      socket,
      handle: async () => {
        throw HttpError.of(426, 'BAD_USAGE', 'this route is a WebSocket', 'See docs/queries.md.');
      },
    },
    {
      method: 'GET',
      path: '/v1/client.js',
      summary: 'A module for pages',
      needs: 'nothing',
      isUndocumented: true,
      response: 'text/javascript; charset=utf-8',
      handle: () => readFile(packageFile('dist/server/console/client.js'), 'utf8'),
    },
  ];
}

// Handles requests with an Upgrade header: a WebSocket route accepts them, and any other route answers in plain HTTP.
import { type IncomingMessage, type Server, STATUS_CODES } from 'node:http';
import type { Duplex } from 'node:stream';
import { TLSSocket } from 'node:tls';
import type { Logger } from '../base/logger.ts';
import { toHttpError } from './http-error.ts';
import type { Route } from './routes.ts';

const HEADERS_MAX = 200;

/**
 * Node hands over every request with an Upgrade header, also those of Java's clients, which offer HTTP/2 that way
 * and expect a plain answer. So such a request is put back without the header, and read again.
 */
function decline(
  server: Server,
  { method, url, httpVersion, rawHeaders }: IncomingMessage,
  stream: Duplex,
  head: Buffer,
): void {
  const lines = rawHeaders.flatMap((name, at) =>
    at % 2 === 0 && name.toLowerCase() !== 'upgrade' ? `${name}: ${rawHeaders[at + 1]}\r\n` : [],
  );
  stream.unshift(
    Buffer.concat([Buffer.from(`${method} ${url} HTTP/${httpVersion}\r\n${lines.join('')}\r\n`, 'latin1'), head]),
  );
  server.emit(stream instanceof TLSSocket ? 'secureConnection' : 'connection', stream);
}

/** Returns a function that destroys the upgraded sockets that are still open. */
export function handleUpgrades(server: Server, routes: readonly Route[], logger: Logger): () => void {
  const open = new Set<Duplex>();
  server.on('upgrade', (request, stream, head) => {
    const { socket } = routes.find(({ path }) => path === request.url!.split('?')[0]) ?? {};
    // Node drops the headers beyond its own limit. A request that was put back without its Content-Length, for one,
    // would have its body read as another request.
    if (request.rawHeaders.length > 2 * HEADERS_MAX) return stream.destroy();
    if (!socket) return decline(server, request, stream, head);
    open.add(stream);
    stream.on('close', () => open.delete(stream)).on('error', () => stream.destroy());
    try {
      socket.accept(request, stream, head);
    } catch (error) {
      const { status, body } = toHttpError(error, logger);
      const start = `HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\nconnection: close\r\ncontent-type: application/json`;
      stream.end(`${start}\r\n\r\n${JSON.stringify(body)}`, () => stream.destroy());
    }
  });
  return () => {
    for (const stream of open) stream.destroy();
  };
}

// Who may call a route.
import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import type { TokenConfig } from '../config/config.ts';
import type { Right } from '../config/file-format.ts';
import { isLoopback } from '../config/values.ts';
import { HttpError } from './http-error.ts';
import type { Route } from './routes.ts';

const sha256 = (text: string): Buffer => createHash('sha256').update(text).digest();

/** Confluent's clients can only send a password. */
export function tokenOf({ headers: { authorization = '' } }: IncomingMessage): string {
  const [, scheme = '', credentials = ''] = /^(\w+) +(\S+)$/.exec(authorization) ?? [];
  if (scheme.toLowerCase() === 'bearer') return credentials;
  return scheme.toLowerCase() === 'basic'
    ? Buffer.from(credentials, 'base64')
        .toString()
        .replace(/^[^:]*:/, '')
    : '';
}

function isCrossSite({ headers: { host, origin, 'sec-fetch-site': context } }: IncomingMessage): boolean {
  // Browsers send the first header only over HTTPS and to loopback.
  if (context !== undefined) return context !== 'same-origin' && context !== 'none';
  return origin !== undefined && origin.replace(/^https?:\/\//, '') !== host;
}

/** Refuses a request that a page of another site has made a browser send. */
export function checkOrigin(request: IncomingMessage, tokens: readonly TokenConfig[]): void {
  if (isCrossSite(request))
    throw HttpError.of(
      403,
      'CROSS_SITE',
      'a page of another site may not call this route',
      'Call it from your own server.',
    );
  // A web page could otherwise reach us through a name of its own that it points at this machine.
  if (tokens.length === 0 && !isLoopback((request.headers.host ?? '').replace(/:\d+$/, '')))
    throw HttpError.of(
      403,
      'BAD_HOST',
      'the Host header is not a loopback address',
      'Set server.tokens, or have a proxy send Host: localhost.',
    );
}

/** Returns the token's name, if it has the right. */
export function authorizeToken(given: string, needs: Right | 'token', tokens: readonly TokenConfig[]): string {
  const hash = sha256(given);
  const known = tokens.find(({ token }) => timingSafeEqual(sha256(token), hash));
  if (!known)
    throw HttpError.of(401, 'NO_TOKEN', 'the request has no valid token', 'Send Authorization: Bearer TOKEN.');
  if (needs !== 'token' && !known.rights.includes(needs))
    throw HttpError.of(403, 'NO_RIGHT', `token ${known.name} may not ${needs}`, 'Use one that has this right.');
  return known.name;
}

/** Returns a name for the caller. */
export function admit(request: IncomingMessage, { needs }: Route, tokens: readonly TokenConfig[]): string {
  const address = request.socket.remoteAddress;
  if (needs === 'nothing') return `${address}`;
  checkOrigin(request, tokens);
  return `${tokens.length === 0 ? 'HTTP' : `token ${authorizeToken(tokenOf(request), needs, tokens)}`} from ${address}`;
}

// Who may call a route.
import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import type { TokenConfig } from '../config/config.ts';
import { isLoopback } from '../config/values.ts';
import { Refusal, type Route } from './routes.ts';

const sha256 = (text: string): Buffer => createHash('sha256').update(text).digest();

/** Confluent's clients can only send a password. */
function presented({ headers: { authorization = '' } }: IncomingMessage): string {
  const [, scheme = '', credentials = ''] = /^(\w+) +(\S+)$/.exec(authorization) ?? [];
  if (scheme.toLowerCase() === 'bearer') return credentials;
  return scheme.toLowerCase() === 'basic'
    ? Buffer.from(credentials, 'base64')
        .toString()
        .replace(/^[^:]*:/, '')
    : '';
}

function isFromAnotherSite({ headers: { host, origin, 'sec-fetch-site': site } }: IncomingMessage): boolean {
  // Browsers send the first header only over HTTPS and to loopback.
  if (site !== undefined) return site !== 'same-origin' && site !== 'none';
  return origin !== undefined && origin.replace(/^https?:\/\//, '') !== host;
}

/** Returns a name for the caller. */
export function admit(request: IncomingMessage, { needs }: Route, tokens: readonly TokenConfig[]): string {
  const address = request.socket.remoteAddress;
  if (needs === 'nothing') return `${address}`;
  if (isFromAnotherSite(request))
    throw Refusal.of(
      403,
      'CROSS_SITE',
      'a page of another site may not call this route',
      'Call it from your own server.',
    );
  if (tokens.length === 0) {
    // A web page could otherwise reach us through a name of its own that it points at this machine.
    if (isLoopback((request.headers.host ?? '').replace(/:\d+$/, ''))) return `HTTP from ${address}`;
    throw Refusal.of(
      403,
      'BAD_HOST',
      'the Host header is not a loopback address',
      'Set server.tokens, or have a proxy send Host: localhost.',
    );
  }
  const given = sha256(presented(request));
  const known = tokens.find(({ token }) => timingSafeEqual(sha256(token), given));
  if (!known) throw Refusal.of(401, 'NO_TOKEN', 'the request has no valid token', 'Send Authorization: Bearer TOKEN.');
  if (needs !== 'token' && !known.rights.includes(needs))
    throw Refusal.of(403, 'NO_RIGHT', `token ${known.name} may not ${needs}`, 'Use one that has this right.');
  return `token ${known.name} from ${address}`;
}

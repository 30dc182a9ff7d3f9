// Decides who may call a route: it checks tokens, and refuses requests from pages of other sites.
import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import type { TokenConfig } from '../config/config.ts';
import type { Right } from '../config/file-format.ts';
import { isLoopback } from '../config/values.ts';
import { HttpError } from './http-error.ts';
import type { Route } from './routes.ts';

const sha256 = (text: string): Buffer => createHash('sha256').update(text).digest();

/** Reads a bearer token, or the password of Basic authentication, which is all that Confluent's clients can send. */
export function tokenOf({ headers: { authorization = '' } }: IncomingMessage): string {
  const [, scheme = '', credentials = ''] = /^(\w+) +(\S+)$/.exec(authorization) ?? [];
  if (scheme.toLowerCase() === 'bearer') return credentials;
  if (scheme.toLowerCase() !== 'basic') return '';
  const userAndPassword = Buffer.from(credentials, 'base64').toString();
  return userAndPassword.replace(/^[^:]*:/, '');
}

function isCrossSite({ headers: { host, origin, 'sec-fetch-site': fetchSite } }: IncomingMessage): boolean {
  // Browsers send Sec-Fetch-Site only over HTTPS and to loopback.
  if (fetchSite !== undefined) return fetchSite !== 'same-origin' && fetchSite !== 'none';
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
  // This stops DNS rebinding, in which a web page points a host name of its own at this machine.
  if (tokens.length === 0 && !isLoopback((request.headers.host ?? '').replace(/:\d+$/, '')))
    throw HttpError.of(
      403,
      'BAD_HOST',
      'the Host header is not a loopback address',
      'Set server.tokens, or have a proxy send Host: localhost.',
    );
}

/** Returns the token's name. Throws unless the token is known and has the right. */
export function authorizeToken(given: string, needs: Right | 'token', tokens: readonly TokenConfig[]): string {
  const hash = sha256(given);
  const known = tokens.find(({ token }) => timingSafeEqual(sha256(token), hash));
  if (!known)
    throw HttpError.of(401, 'NO_TOKEN', 'the request has no valid token', 'Send Authorization: Bearer TOKEN.');
  if (needs !== 'token' && !known.rights.includes(needs))
    throw HttpError.of(403, 'NO_RIGHT', `token ${known.name} may not ${needs}`, 'Use one that has this right.');
  return known.name;
}

/** Throws unless the request may call the route. Returns a name for the caller, which an index's history records. */
export function authorize(request: IncomingMessage, { needs }: Route, tokens: readonly TokenConfig[]): string {
  const address = request.socket.remoteAddress;
  if (needs === 'nothing') return `${address}`;
  checkOrigin(request, tokens);
  if (tokens.length === 0) return `HTTP from ${address}`;
  return `token ${authorizeToken(tokenOf(request), needs, tokens)} from ${address}`;
}

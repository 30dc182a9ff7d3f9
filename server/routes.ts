// What a route is. The server and the OpenAPI description are both made from these.
import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { z } from 'zod';

import type { Right } from '../config/file-format.ts';

export interface Request {
  /** The values of the parameters in the route's path, percent-decoded. */
  readonly params: Readonly<Record<string, string>>;
  readonly query: URLSearchParams;
  /** Aborts when the caller has gone. */
  readonly signal: AbortSignal;
  /** The name of the caller's token, if there is one, and the caller's address. */
  readonly caller: string;
  /** As JSON. */
  body(): Promise<unknown>;
  readonly raw: IncomingMessage;
}

export interface Route {
  readonly method: 'GET' | 'POST';
  /** In the syntax of Express: `:name` matches one segment, and `{*name}` all the rest. */
  readonly path: string;
  readonly summary: string;
  /** Where the server has tokens. Any of them will do for `token`. */
  readonly needs: Right | 'token' | 'nothing';
  /** The query parameters. If this is set, a request with any other is refused. The handler checks their values. */
  readonly query?: z.ZodRawShape;
  /** The request headers that the handler reads. */
  readonly headers?: z.ZodRawShape;
  readonly bodySchema?: z.ZodType;
  /** Media types besides JSON. */
  readonly otherBodyTypes?: readonly string[];
  /** A media type, for what is not JSON. */
  readonly response?: z.ZodType | string;
  /** Leaves it out of the OpenAPI description. */
  readonly isUndocumented?: boolean;
  /** For a route that is a WebSocket. It admits its callers by itself, or throws. */
  readonly socket?: { accept(request: IncomingMessage, stream: Duplex, head: Buffer): void; close(): void };
  handle(request: Request): Promise<unknown>;
}

/** Unlike `z.int()`, this adds no bounds to the OpenAPI document. Each handler has bounds of its own. */
export const INTEGER = z.number().meta({ type: 'integer' });

/** Declares an optional query parameter or header. */
export function parameter(description: string, type: z.ZodType = z.string()): z.ZodType {
  return type.optional().meta({ param: { description } });
}

/** What a route returns when its status or its media type varies. */
export class Reply {
  constructor(
    readonly status: number,
    readonly type: string,
    readonly body: string | Buffer,
    readonly headers: Readonly<Record<string, string>> = {},
  ) {}
}

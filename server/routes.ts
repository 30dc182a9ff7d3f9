// Defines a route. The router and the OpenAPI document are both made from one list of routes.
import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { z } from 'zod';

import type { Right } from '../config/file-format.ts';

export interface Request {
  /** The values of the parameters in the route's path are percent-decoded. */
  readonly params: Readonly<Record<string, string>>;
  readonly query: URLSearchParams;
  /** Aborts when the caller disconnects. */
  readonly signal: AbortSignal;
  /** Names the caller by its token, if it has one, and by its address. */
  readonly caller: string;
  /** Reads the body and parses it as JSON. */
  body(): Promise<unknown>;
  readonly raw: IncomingMessage;
}

export interface Route {
  readonly method: 'GET' | 'POST';
  /** The syntax is that of Express: `:name` matches one segment, and `{*name}` all the rest. */
  readonly path: string;
  readonly summary: string;
  /** If the server has tokens, the caller's must have this right. With `token`, any valid token is enough. */
  readonly needs: Right | 'token' | 'nothing';
  /** If this is set, a request with any other query parameter is refused. The handler checks the values. */
  readonly query?: z.ZodRawShape;
  /** This and the next two fields only describe the request in the OpenAPI document. The handler checks it. */
  readonly headers?: z.ZodRawShape;
  readonly bodySchema?: z.ZodType;

  readonly otherBodyTypes?: readonly string[];
  /** This is the schema of a JSON response, or the media type of a response that the handler returns as text. */
  readonly response?: z.ZodType | string;
  /** Leaves the route out of the OpenAPI document. */
  readonly isUndocumented?: boolean;
  /** A WebSocket route has this. An upgrade bypasses `needs`, so `accept` checks access and throws to refuse. */
  readonly socket?: { accept(request: IncomingMessage, stream: Duplex, head: Buffer): void; close(): void };
  handle(request: Request): Promise<unknown>;
  /** Ends the work that has outlived its request. The server calls this when it stops. */
  close?(): Promise<void>;
}

/** Unlike `z.int()`, this adds no bounds to the OpenAPI document. Each handler has bounds of its own. */
export const INTEGER = z.number().meta({ type: 'integer' });

/** Declares an optional query parameter or header. */
export function parameter(description: string, type: z.ZodType = z.string()): z.ZodType {
  return type.optional().meta({ param: { description } });
}

/** A handler returns this when it chooses the status or the media type itself. */
export class Reply {
  constructor(
    readonly status: number,
    readonly type: string,
    readonly body: string | Buffer | readonly Buffer[],
    readonly headers: Readonly<Record<string, string>> = {},
  ) {}

  get pieces(): readonly (string | Buffer)[] {
    return [this.body].flat();
  }

  get sizeBytes(): number {
    return this.pieces.reduce((sum, piece) => sum + Buffer.byteLength(piece), 0);
  }
}

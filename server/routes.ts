// What a route is. The server and the OpenAPI description are both made from these.
import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { z } from 'zod';
import { type ErrorCode, EvertError, explain, isTransient } from '../base/errors.ts';
import type { Logger } from '../base/logger.ts';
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

export type HttpCode =
  | 'NOT_FOUND'
  | 'BAD_METHOD'
  | 'NO_TOKEN'
  | 'NO_RIGHT'
  | 'CROSS_SITE'
  | 'BAD_HOST'
  | 'KEY_REUSED'
  | 'OVERLOADED'
  | 'TOO_LARGE'
  | 'INTERNAL';

/** An answer other than 200. */
export class HttpError extends Error {
  constructor(
    readonly status: number,
    readonly body: unknown,
  ) {
    super(`status ${status}`);
  }

  static of(status: number, code: ErrorCode | HttpCode, message: string, fix: string): HttpError {
    return new HttpError(status, { error: { code, message, fix } });
  }
}

const STATUSES: Partial<Record<ErrorCode, number>> = {
  BAD_USAGE: 400,
  BAD_CONFIG: 409,
  INDEX_REFUSED: 409,
  BACKEND_REFUSED: 502,
  INDEX_UNAVAILABLE: 503,
  JOIN_UNAVAILABLE: 503,
};

export function toHttpError(error: unknown, logger: Logger): HttpError {
  if (error instanceof HttpError) return error;
  if (error instanceof EvertError)
    return HttpError.of(STATUSES[error.code] ?? (isTransient(error) ? 503 : 500), error.code, error.message, error.fix);
  logger('server', explain(error));
  return HttpError.of(500, 'INTERNAL', 'the request failed', "See the server's log.");
}

/** `what` names the whole of what was sent. */
export function parseInput<Schema extends z.ZodObject>(
  bodySchema: Schema,
  sent: unknown,
  what: string,
): z.output<Schema> {
  const { data, error } = bodySchema.safeParse(sent);
  if (data) return data;
  const [{ path, message }] = error!.issues as [z.core.$ZodIssue];
  const fix = `It is an object that may have ${Object.keys(bodySchema.shape).join(', ')}.`;
  throw new EvertError('BAD_USAGE', `${path.join('.') || what}: ${message}`, fix);
}

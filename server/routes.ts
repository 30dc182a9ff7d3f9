// What a route is. The server and the OpenAPI description are both made from these.
import type { IncomingMessage } from 'node:http';
import type { z } from 'zod';
import type { Right } from '../config/file-format.ts';

export interface Request {
  /** What stood for the names in the route's path, decoded. */
  readonly params: readonly string[];
  readonly query: URLSearchParams;
  /** Aborts when the caller has gone. */
  readonly signal: AbortSignal;
  /** The name of the caller's token, if there is one, and the caller's address. */
  readonly caller: string;
  /** As JSON. */
  body(): Promise<unknown>;
  readonly raw: IncomingMessage;
}

export interface Parameter {
  readonly description: string;
  readonly type?: 'integer' | 'boolean';
  readonly isRepeated?: boolean;
}

export interface Route {
  readonly method: 'GET' | 'POST';
  /** `{name}` stands for one segment. */
  readonly path: string;
  readonly summary: string;
  /** Where the server has tokens. Any of them will do for `token`. */
  readonly needs: Right | 'token' | 'nothing';
  /** If these are given, others are refused. */
  readonly parameters?: Readonly<Record<string, Parameter>>;
  /** The description of each header that it reads. */
  readonly headers?: Readonly<Record<string, string>>;
  readonly takes?: z.ZodType;
  /** Media types besides JSON. */
  readonly alsoTakes?: readonly string[];
  /** A media type, for what is not JSON. */
  readonly gives?: z.ZodType | string;
  handle(request: Request): Promise<unknown>;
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

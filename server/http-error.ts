// Errors as clients see them: a status and a JSON body.
import type { z } from 'zod';
import { type ErrorCode, EvertError, explain, isTransient, named } from '../base/errors.ts';
import type { Logger } from '../base/logger.ts';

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

/** A handler throws this to fail a request with a given status and JSON body. */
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
  DISK_FULL: 503,
  TOO_MANY_FILES: 503,
};

/** The client does not see the message of an unexpected error, which goes to the server's log instead. */
export function toHttpError(thrown: unknown, logger: Logger): HttpError {
  const error = named(thrown);
  if (error instanceof HttpError) return error;
  if (error instanceof EvertError)
    return HttpError.of(STATUSES[error.code] ?? (isTransient(error) ? 503 : 500), error.code, error.message, error.fix);
  logger('server', explain(error));
  return HttpError.of(500, 'INTERNAL', 'the request failed', "See the server's log.");
}

/** Checks a client's JSON against a schema. `what` names the whole input in an error, such as "the body". */
export function parseInput<Schema extends z.ZodObject>(schema: Schema, input: unknown, what: string): z.output<Schema> {
  const { data, error } = schema.safeParse(input);
  if (data) return data;
  const [{ path, message }] = error!.issues as [z.core.$ZodIssue];
  const fix = `It is an object that may have ${Object.keys(schema.shape).join(', ')}.`;
  throw new EvertError('BAD_USAGE', `${path.join('.') || what}: ${message}`, fix);
}

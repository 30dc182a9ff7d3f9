import { EvertError } from '../../base/errors.ts';

/** The error for bytes that Postgres cannot have sent. It is transient, since a new connection reads them again. */
export function garbled(what: string): EvertError {
  return new EvertError(
    'DATABASE_UNREACHABLE',
    `${what} from Postgres is damaged`,
    'If it happens again, check the network and any proxy before the server.',
  );
}

import pg from 'pg';
import { digest } from '../../base/digest.ts';
import { type ErrorCode, EvertError, messageOf } from '../../base/errors.ts';
import { hangUp, watchSilence } from './silence.ts';

/**
 * A backend that waits, as it does while it makes a slot, would otherwise not notice that its client has gone. Not every
 * system allows the setting.
 */
const END_WITH_CLIENT = `SELECT set_config('client_connection_check_interval', '500', false)
  WHERE version() ~* 'linux' AND current_setting('server_version_num')::int >= 140000`;

/**
 * These decide how Postgres prints values, so snapshots and the stream both set them, whatever the server's are. Asked
 * for UTF-8, a SQL_ASCII database would end the stream at one bad byte of any column, so we check its text ourselves.
 */
export const SESSION_SETTINGS = `
  SELECT set_config('client_encoding', CASE getdatabaseencoding() WHEN 'SQL_ASCII' THEN 'SQL_ASCII' ELSE 'UTF8' END, false);
  SET DateStyle = 'ISO, YMD'; SET TimeZone = 'UTC'; SET IntervalStyle = 'iso_8601';
  SET extra_float_digits = 3; SET bytea_output = 'hex'; SET lc_monetary = 'C'; SET quote_all_identifiers = off;
  SET array_nulls = on; SET row_security = off;
  SET default_transaction_isolation = 'read committed'; SET default_transaction_read_only = off;
  SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0; SET synchronous_commit = local;
  SET jit = off; SET plan_cache_mode = force_generic_plan;
  ${END_WITH_CLIENT}`;

/** A query of the catalog takes longer to plan than to run, so a long one is prepared once for each connection. */
const PREPARED_LENGTH_MIN = 300;

/**
 * The SQLSTATEs that are worth a retry: a lost connection; a server that is starting, stopping or full; a deadlock; a
 * slot or a lock that is in use; and a table, column, publication or slot that came or went a moment ago. If one of the
 * last kind is a lasting problem, the checks of the next start report it.
 */
const TRANSIENT_STATES = /^(08|53|57|40|55006|55P03|42P01|42703|42704|42710)/;

/** A problem that running `sql` fixes. */
export class FixableError extends EvertError {
  constructor(
    code: ErrorCode,
    message: string,
    readonly sql: string,
    more = '',
  ) {
    super(code, message, `Run ${sql};${more && ` ${more}`}`);
  }
}

/** Gives the SQLSTATE of a failed query, or an empty text if Postgres sent none. */
export function stateOf(error: unknown): string {
  const { cause } = error as Error;
  return (cause instanceof pg.DatabaseError && cause.code) || '';
}

export function clientConfig(url: string): pg.ClientConfig {
  return {
    connectionString: url,
    application_name: 'evert',
    connectionTimeoutMillis: 10_000,
    keepAlive: true,
    keepAliveInitialDelayMillis: 10_000,
  };
}

export function databaseError(what: string, cause: unknown): EvertError {
  if (cause instanceof EvertError) return cause;
  const message = `could not ${what} on Postgres: ${messageOf(cause)}`;
  const isRefusal = cause instanceof pg.DatabaseError && !TRANSIENT_STATES.test(cause.code ?? '');
  return isRefusal
    ? new EvertError('DATABASE_REFUSED', message, cause.hint ?? "Check the URL and the role's privileges.", { cause })
    : new EvertError('DATABASE_UNREACHABLE', message, 'Check the URL, the network and the server.', { cause });
}

interface Options {
  readonly signal?: AbortSignal;
  readonly replication?: 'database';
}

function newClient(url: string, { replication }: Options): pg.Client {
  try {
    const client = new pg.Client({ ...clientConfig(url), replication } as pg.ClientConfig);
    client.on('error', () => undefined); // The next query reports it.
    return client;
  } catch (error) {
    throw databaseError('connect', error);
  }
}

/** One connection, whose failures say what was being done. */
export class Database {
  private last: Promise<unknown> = Promise.resolve();

  private constructor(readonly client: pg.Client) {}

  /** Lends a connection to `work`. When the signal aborts, the query under way fails. */
  static async use<T>(url: string, options: Options, work: (database: Database) => Promise<T>): Promise<T> {
    const client = newClient(url, options);
    const close = (): Promise<void> => hangUp(client, client.end());
    const isWaiting = (): boolean => !(client as pg.Client & { readyForQuery: boolean }).readyForQuery;
    let stopWatching = (): void => undefined;
    try {
      try {
        await client.connect();
        stopWatching = watchSilence(client, clientConfig(url), isWaiting);
        await client.query(SESSION_SETTINGS);
      } catch (error) {
        throw databaseError('connect', error);
      }
      options.signal?.addEventListener('abort', close);
      options.signal?.throwIfAborted();
      return await work(new Database(client));
    } finally {
      options.signal?.removeEventListener('abort', close);
      stopWatching();
      await close();
    }
  }

  /** Runs after the queries that were started before it. `what` completes "could not …" in the error. */
  async query<Row extends pg.QueryResultRow>(what: string, sql: string, values?: unknown[]): Promise<Row[]> {
    const name = values && sql.length >= PREPARED_LENGTH_MIN ? digest(sql) : undefined;
    const result = this.last.then(() => this.client.query<Row>({ name, text: sql, values }));
    this.last = result.catch(() => undefined);
    try {
      return (await result).rows;
    } catch (error) {
      throw databaseError(what, error);
    }
  }

  /** The query must give at least one row. */
  async row<Row extends pg.QueryResultRow>(what: string, sql: string, values?: unknown[]): Promise<Row> {
    return (await this.query<Row>(what, sql, values))[0]!;
  }
}

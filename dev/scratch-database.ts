import { randomBytes } from 'node:crypto';
import pg from 'pg';
import { pollUntil } from '../base/time.ts';

export interface ScratchDatabase {
  readonly url: string;
  readonly client: pg.Client;
  /** Drops the database and its replication slots. */
  drop(): Promise<void>;
}

/** A new database beside the one that the URL names, which is left as it is. */
export async function createScratchDatabase(serverUrl: string, encoding?: 'SQL_ASCII'): Promise<ScratchDatabase> {
  const name = `evert_scratch_${randomBytes(4).toString('hex')}`;
  const admin = new pg.Client(serverUrl);
  admin.on('error', () => undefined); // The next query reports it.
  await admin.connect();
  const options = encoding ? ` TEMPLATE template0 ENCODING ${encoding} LOCALE 'C'` : '';
  await admin.query(`CREATE DATABASE ${name}${options}`).catch(async (error: unknown) => {
    await admin.end();
    throw error;
  });
  const url = Object.assign(new URL(serverUrl), { pathname: name }).href;
  const client = new pg.Client(url);
  client.on('error', () => undefined);
  await client.connect();
  const drop = async (): Promise<void> => {
    await client.end();
    const endStreams =
      'SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE database = $1 AND active';
    await pollUntil(
      async () => (await admin.query(endStreams, [name])).rowCount === 0 || undefined,
      AbortSignal.timeout(10_000),
    );
    await admin.query(`DROP DATABASE ${name} WITH (FORCE)`);
    await admin.end();
  };
  return { url, client, drop };
}

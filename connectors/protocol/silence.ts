// A query may rightly take hours, so a connection's deadline is not a time limit. When Postgres has been silent for a
// while, a second connection asks what the first one's backend is doing. Unless it is at work, the first is given up.
import type { Socket } from 'node:net';
import pg from 'pg';
import { formatSeconds, pause, SECOND_MS, withTimeout } from '../../base/time.ts';
import { tuning } from '../../base/tuning.ts';

const LOOKS_PER_SILENCE = 5;

// A backend that waits for its client, or for work, has sent all that it had. A walsender's waits are of these types.
// A pooler gives out process ids of its own, and behind one a server that answers is taken to be at work.
const IS_AT_WORK = `
  SELECT 1 FROM pg_stat_activity
  WHERE (pid = $1 AND coalesce(wait_event_type, '') NOT IN ('Client', 'Activity')) OR pg_backend_pid() <> $2`;

/** Ends the connection with an error once it is dead while `isWaiting`. It returns the function that stops watching. */
export function watchSilence(client: pg.Client, config: pg.ClientConfig, isWaiting: () => boolean): () => void {
  const everyMs = tuning.postgresSilenceMs / LOOKS_PER_SILENCE;
  let bytesRead = 0;
  // Looks are counted rather than time, so that a pause of this process is not taken for the server's.
  let silentLooks = 0;
  let isAsking = false;
  let isStopped = false;
  // A socket that its reader has paused, as that of a COPY or of the stream may be, hears nothing of the server.
  const isSilent = (): boolean =>
    !isStopped && isWaiting() && !socketOf(client).isPaused() && socketOf(client).bytesRead === bytesRead;
  const timer = setInterval(async () => {
    if (isAsking) return;
    silentLooks = isSilent() ? silentLooks + 1 : 0;
    bytesRead = socketOf(client).bytesRead;
    if (silentLooks < LOOKS_PER_SILENCE) return;
    isAsking = true;
    if (!(await isAtWork(client, config))) {
      // The answer may have been on its way.
      await pause(2 * everyMs);
      const silence = `it has not answered for over ${formatSeconds(tuning.postgresSilenceMs / SECOND_MS)}`;
      if (isSilent()) socketOf(client).destroy(new Error(silence));
    }
    silentLooks = 0;
    isAsking = false;
  }, everyMs).unref();
  return () => {
    isStopped = true;
    clearInterval(timer);
  };
}

export function socketOf(client: pg.Client): Socket {
  return client.connection.stream as Socket;
}

/** A polite end waits for the server to hang up, which a silent one never does. */
export async function hangUp(client: pg.Client, end: Promise<unknown>): Promise<void> {
  const timer = setTimeout(() => socketOf(client).destroy(), tuning.postgresSilenceMs / LOOKS_PER_SILENCE);
  await end.finally(() => clearTimeout(timer));
}

async function isAtWork(client: pg.Client, config: pg.ClientConfig): Promise<boolean> {
  const probe = new pg.Client(config);
  probe.on('error', () => undefined);
  const ask = async (): Promise<boolean> => {
    await probe.connect();
    const ids = [client, probe].map((one) => (one as pg.Client & { processID: number }).processID);
    return (await probe.query(IS_AT_WORK, ids)).rows.length > 0;
  };
  try {
    return await withTimeout(tuning.postgresSilenceMs, () => new Error('no answer'), undefined, ask);
  } catch (error) {
    // A server that refuses one more connection is alive, and nothing is known against the first.
    return error instanceof pg.DatabaseError;
  } finally {
    void hangUp(probe, probe.end());
  }
}

import { every, pause, SECOND_MS } from '../../base/time.ts';
import type { SourceTable } from '../catalog/source-table.ts';
import type { Database } from '../protocol/database.ts';
import { Visibility } from './snapshot-window.ts';

const POLL_MS = 50;
const NOTICE_EVERY_MS = 5 * SECOND_MS;

// A transaction keeps its locks until queries can see it, which a synchronous standby can put off beyond its commit.
const WRITERS = `
  SELECT pg_current_snapshot()::text AS snapshot, array(
    SELECT DISTINCT virtualtransaction FROM pg_locks
    WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database()) AND relation = ANY($1)
      AND mode = 'RowExclusiveLock' AND granted AND ($2::text[] IS NULL OR virtualtransaction = ANY($2))) AS writers`;

/** Waits for the transactions that are writing to the table now, and holds none up. */
export async function awaitWriters(
  database: Database,
  { members, sqlName }: SourceTable,
  signal: AbortSignal,
  tell: (note: string) => void,
  onLook?: (seen: Visibility) => void,
): Promise<void> {
  const isNoticeDue = every(NOTICE_EVERY_MS);
  for (let awaited: string[] | null = null; awaited?.length !== 0; ) {
    if (awaited) await pause(POLL_MS, signal);
    const found: { snapshot: string; writers: string[] } = await database.row(`wait for ${sqlName}`, WRITERS, [
      members,
      awaited,
    ]);
    onLook?.(new Visibility(found.snapshot));
    awaited = found.writers;
    if (isNoticeDue()) tell(`waiting for the end of ${awaited.length} of the transactions that write to ${sqlName}`);
  }
}

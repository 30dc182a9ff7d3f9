import { every, pause, SECOND_MS } from '../../base/time.ts';
import type { SourceTable } from '../catalog/source-table.ts';
import type { Database } from '../protocol/database.ts';
import { Visibility } from './visibility.ts';

const POLL_MS = 50;
const REPORT_EVERY_MS = 5 * SECOND_MS;

interface Poll {
  snapshot: string;
  writers: string[];
}

// A transaction keeps its locks until queries can see it, which a synchronous standby can put off beyond its commit.
const WRITERS = `
  SELECT pg_current_snapshot()::text AS snapshot, array(
    SELECT DISTINCT virtualtransaction FROM pg_locks
    WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database()) AND relation = ANY($1)
      AND mode = 'RowExclusiveLock' AND granted AND ($2::text[] IS NULL OR virtualtransaction = ANY($2))) AS writers`;

/**
 * Waits for the transactions that are writing to the table at present, and blocks none of them. `onPoll` is given what
 * a query could see at each poll.
 */
export async function awaitWriters(
  database: Database,
  { members, sqlName }: SourceTable,
  signal: AbortSignal,
  report: (note: string) => void,
  onPoll?: (visibility: Visibility) => void,
): Promise<void> {
  const isReportDue = every(REPORT_EVERY_MS);
  // The first poll finds the writers, and later ones ask only about those.
  let awaited: string[] | null = null;
  while (awaited?.length !== 0) {
    if (awaited) await pause(POLL_MS, signal);
    const found: Poll = await database.row(`wait for ${sqlName}`, WRITERS, [members, awaited]);
    onPoll?.(new Visibility(found.snapshot));
    awaited = found.writers;
    if (isReportDue()) report(`waiting for the end of ${awaited.length} of the transactions that write to ${sqlName}`);
  }
}

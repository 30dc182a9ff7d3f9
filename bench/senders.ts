// Freezes the Postgres process that serves a slot, so that a backlog builds up in front of a warm contender.

import type pg from 'pg';
import type { Subject } from './subject.ts';

const STREAMING = `SELECT pid FROM pg_replication_slots JOIN pg_stat_replication ON pid = active_pid
  WHERE starts_with(slot_name, $1) AND database = current_database() AND NOT temporary AND state = 'streaming'
    AND backend_start < now() - interval '2 seconds'`;

export class Sender {
  private pid: number | undefined;

  constructor(
    private readonly client: pg.Client,
    private readonly subject: Subject,
    private readonly slotPrefix: string,
  ) {}

  /** Waits until the subject has settled on a connection: Debezium opens several as it starts. */
  async freeze(): Promise<void> {
    await this.subject.until(async () => {
      this.pid = (await this.client.query(STREAMING, [this.slotPrefix])).rows[0]?.pid;
      return this.pid !== undefined;
    }, 100);
    process.kill(this.pid!, 'SIGSTOP');
  }

  thaw(): void {
    process.kill(this.pid!, 'SIGCONT');
  }
}

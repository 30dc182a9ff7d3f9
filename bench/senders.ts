// Freezes the Postgres process that serves a slot, so that a backlog builds up in front of a warm contender.
import type pg from 'pg';
import type { Subject } from './subject.ts';

export class Sender {
  private constructor(private readonly pid: number) {}

  /** Waits until the subject streams from a slot whose name starts so. */
  static async of(client: pg.Client, subject: Subject, slotPrefix: string): Promise<Sender> {
    const sql = `SELECT pid FROM pg_replication_slots JOIN pg_stat_replication ON pid = active_pid
      WHERE starts_with(slot_name, $1) AND database = current_database() AND NOT temporary AND state <> 'startup'`;
    let pid: number | undefined;
    await subject.until(async () => {
      pid = (await client.query(sql, [slotPrefix])).rows[0]?.pid;
      return pid !== undefined;
    }, 100);
    return new Sender(pid!);
  }

  freeze(): void {
    process.kill(this.pid, 'SIGSTOP');
  }

  thaw(): void {
    process.kill(this.pid, 'SIGCONT');
  }
}

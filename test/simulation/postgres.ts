// The source: tables, transactions, a write-ahead log and one slot. As in Postgres, a commit first gets its
// timestamp, then its place in the log, and becomes visible to queries last.
import pg from 'pg';
import { between, chance, pick } from './random.ts';

const INT = 23;
const TEXT = 25;

/** The first column is the key. `bio` is a large value, which an update that leaves it alone does not send. */
export const TABLES = {
  people: { oid: 20_001, columns: { id: INT, name: TEXT, company: INT, bio: TEXT } },
  companies: { oid: 20_002, columns: { id: INT, name: TEXT } },
};

export const lsnText = (lsn) => `${Math.floor(lsn / 2 ** 32).toString(16)}/${(lsn >>> 0).toString(16)}`.toUpperCase();
export const lsnOf = (text) => text.split('/').reduce((high, half) => high * 2 ** 32 + Number.parseInt(half, 16), 0);

export function refusal(code, message) {
  return Object.assign(new pg.DatabaseError(message, 0, 'error'), { code });
}

/** Gives new tables with the changes applied. A change has `old`, `row`, both, or for a TRUNCATE neither. */
function applied(tables, changes) {
  const next = { ...tables };
  for (const { table, old, row } of changes) {
    if (next[table] === tables[table]) next[table] = new Map(tables[table]);
    if (!old && !row) next[table].clear();
    if (old) next[table].delete(old.id);
    if (row) next[table].set(row.id, row);
  }
  return next;
}

export class Postgres {
  /** What queries see. */
  visible = { people: new Map(), companies: new Map() };
  /** Every commit, with the tables as they were after it. */
  readonly wal = [];
  readonly open = new Set();
  readonly sessions = new Set();
  /** The number of each table's file, which a TRUNCATE replaces. */
  readonly files = { people: 1, companies: 1 };
  slot;
  publication;
  /** The LSN and the transaction id may each start just below 2^32, so that some seeds cross it. */
  lsn = pick([2 ** 24, 2 ** 32 - 4000]);
  private nextId = pick([700, 2 ** 32 - 30]);
  private readonly clockAheadMs = between(-300, 300);
  private readonly sleepers = new Set();

  constructor(readonly settings) {}

  get nowMs() {
    return Date.now() + this.clockAheadMs;
  }

  begin() {
    const transaction = { id: this.nextId++, changes: [], messages: [], locks: new Set() };
    this.open.add(transaction);
    return transaction;
  }

  /** A lock is named `table` for any use of a table, or `table/key` for a row. */
  isLocked(lock, except = undefined) {
    return [...this.open].some((other) => other !== except && other.locks.has(lock));
  }

  rowsSeenBy(transaction, table) {
    return applied(this.visible, transaction.changes)[table];
  }

  change(transaction, change) {
    const { table, old, row } = change;
    transaction.changes.push(change);
    transaction.locks.add(table);
    for (const { id } of [old ?? [], row ?? []].flat()) transaction.locks.add(`${table}/${id}`);
    this.lsn += 64;
  }

  commit(transaction, unseenMs = 0) {
    const { id, changes, messages } = transaction;
    if (changes.length + messages.length > 0) {
      // Half of the commits begin at the very byte where the last one ended, which tests the confirmed LSN.
      if (chance(0.5)) this.lsn += 64;
      const timeMs = this.nowMs - (chance(0.2) ? between(1, 80) : 0);
      const tables = applied(this.wal.at(-1)?.tables ?? this.visible, changes);
      this.wal.push({ id, changes, messages, timeMs, tables, lsn: this.lsn, endLsn: this.lsn + 48 });
      this.lsn += 48;
      this.slot?.sender?.wake();
    }
    transaction.isCommitted = true;
    const show = () => {
      this.visible = applied(this.visible, changes);
      for (const { table, old, row } of changes) if (!old && !row) this.files[table]++;
      this.end(transaction);
    };
    if (unseenMs > 0) setTimeout(show, unseenMs);
    else show();
  }

  end(transaction) {
    this.open.delete(transaction);
    for (const wake of this.sleepers) wake();
  }

  snapshot() {
    const ids = [...this.open].map(({ id }) => id);
    return `${Math.min(this.nextId, ...ids)}:${this.nextId}:${ids.join()}`;
  }

  /** The session holds the new slot until the open writers have ended. If it ends first, the slot is dropped. */
  createSlot(session) {
    if (this.slot) throw refusal('42710', 'the replication slot already exists');
    const awaited = [...this.open].filter(({ changes }) => changes.length > 0);
    const slot = { holder: session };
    this.slot = slot;
    return new Promise((resolve) => {
      const check = () => {
        if (awaited.some((transaction) => this.open.has(transaction))) return;
        this.sleepers.delete(check);
        Object.assign(slot, { holder: undefined, start: this.lsn, saved: this.lsn, confirmed: this.lsn });
        resolve(this.lsn);
      };
      this.sleepers.add(check);
      check();
    });
  }

  /** Throws if a session uses it. A sender that has long been silent is ended first, as by `wal_sender_timeout`. */
  assertSlotFree() {
    const { holder, sender } = this.slot;
    if (sender && Date.now() - sender.heardAtMs > this.settings.senderTimeoutMs) this.disconnect(holder);
    else if (holder) throw refusal('55006', 'the replication slot is active');
  }

  disconnect(session) {
    if (!this.sessions.delete(session)) return;
    if (this.slot?.holder === session)
      this.slot = this.slot.sender && { ...this.slot, holder: undefined, sender: undefined };
    if (session.transaction) this.end(session.transaction);
    session.onEnd?.();
  }

  /** Ends every session. The slot goes back to the LSN that it had when it was last saved. */
  restart() {
    for (const session of this.sessions) this.disconnect(session);
    if (this.slot) this.slot.confirmed = this.slot.saved;
  }
}

// Compares one copy of some rows with their topic. Digests are gathered in a temporary file, so memory stays flat.
import { setImmediate } from 'node:timers/promises';
import { ByteWriter, Span } from '../base/bytes.ts';
import { type Database, openDatabase, toBuffer } from '../base/sqlite.ts';
import type { Log } from '../log/log.ts';
import { requireRanges } from '../log/offsets.ts';
import { RecordCursor } from '../log/record-cursor.ts';
import { scan } from '../log/scan.ts';

/** Null is no row. */
export type OnRow = (key: Span, digest: number | null) => void;

/** Rows that should agree with a topic. */
export interface Copy {
  readonly topic: string;
  /** `source` and `recomputed` rows are what the topic follows; `table` and `events` follow the topic, by key or by id. */
  readonly role: 'source' | 'recomputed' | 'table' | 'events';
  /**
   * Gives its rows, or at least those with these keys, and returns the offsets below which they agree with the topic.
   * A partition that it does not hold is undefined. A text says why it cannot be read.
   */
  read(onRow: OnRow, keys: readonly string[] | undefined): Promise<readonly (number | undefined)[] | string>;
  /** Gives what it should hold for a record. Returns a promise when it has to fetch a schema first. */
  expect(record: RecordCursor, onRow: OnRow): Promise<void> | undefined;
}

export interface Difference {
  readonly key: string;
  /** In the layer that follows the other. */
  readonly kind: 'missing' | 'extra' | 'different';
}

export interface Comparison {
  readonly rows: number;
  readonly differing: number;
  /** Up to a limit. */
  readonly differences: readonly Difference[];
}

/** Of the keys that have not changed since `position`. A digest is a sum of the rows' own. */
export interface Totals {
  readonly position: readonly (number | undefined)[];
  readonly held: { readonly count: number; readonly digest: number };
  readonly logged: { readonly count: number; readonly digest: number };
  readonly changedSince: number;
}

export const LISTED_MAX = 10_000;
const ROWS_A_PAGE = 20_000;

/** Returns a text when the copy cannot be read. */
export async function compare(
  log: Log,
  copy: Copy,
  keys: readonly string[] | undefined,
  signal: AbortSignal,
): Promise<(Comparison & { totals: Totals }) | string> {
  const database = openDatabase('');
  try {
    const tally = new Tally(database, copy.role, keys && new Set(keys));
    const from = await copy.read(tally.see, keys);
    if (typeof from === 'string') return from;
    const ranges = await requireRanges(log, copy.topic);
    const until = ranges.map(({ end }, partition) => (from[partition] === undefined ? 0 : end));
    for await (const fetched of scan(log, copy.topic, { from: ranges.map(({ start }) => start), until, signal })) {
      for (const record = new RecordCursor(fetched); record.next(); ) {
        const fetching = copy.expect(record, record.offset < from[fetched.partition]! ? tally.settle : tally.pass);
        if (fetching) await fetching;
      }
      await setImmediate();
    }
    signal.throwIfAborted();
    // Documents outlive their events' retention.
    return await tally.result(from, copy.role === 'events' && ranges.some(({ start }) => start > 0));
  } finally {
    database.close();
  }
}

class Tally {
  /** Takes a row of the copy. */
  readonly see: OnRow;
  /** Takes a record from before the copy was read. */
  readonly settle: OnRow;
  /** Takes a later one. The source may have been read at any of them, and a follower is about to overwrite its row. */
  readonly pass: OnRow;
  private rows = 0;

  constructor(
    private readonly database: Database,
    private readonly role: Copy['role'],
    only: ReadonlySet<string> | undefined,
  ) {
    database.exec(`PRAGMA journal_mode = OFF; PRAGMA cache_size = -32768; BEGIN;
      CREATE TABLE rows (key BLOB PRIMARY KEY, seen, logged, isExcused DEFAULT 0, isLater DEFAULT 0) WITHOUT ROWID`);
    const keyBytes = new ByteWriter();
    const upsert = (column: string, value: string, change: string): OnRow => {
      const statement = database.prepare(
        `INSERT INTO rows (key, ${column}) VALUES (?1, ${value}) ON CONFLICT DO UPDATE SET ${change}`,
      );
      // With a byte in front, because the driver binds an empty buffer as NULL.
      return (key, digest) =>
        void ((only?.has(key.text()) ?? true) && statement.run(keyBytes.clear().byte(0).span(key).view(), digest));
    };
    const excuseIfSeen = 'isExcused = isExcused OR seen IS ?2';
    const see = upsert('seen', '?2', 'seen = ?2');
    this.see = (key, digest) => {
      this.rows++;
      see(key, digest);
    };
    // Events of one id can lie in several partitions, and then have no order.
    this.settle = upsert('logged', '?2', role === 'events' ? `logged = ?2, ${excuseIfSeen}` : 'logged = ?2');
    this.pass =
      role === 'source'
        ? upsert('isExcused', '?2 IS NULL', excuseIfSeen)
        : upsert('isLater', '?2 IS ?2', 'isLater = 1');
  }

  async result(position: Totals['position'], allowsExtra: boolean): Promise<Comparison & { totals: Totals }> {
    const { database } = this;
    const pageEnd = database.prepare(
      `SELECT max(key) AS key FROM (SELECT key FROM rows WHERE key > ? ORDER BY key LIMIT ${ROWS_A_PAGE})`,
    );
    const [upstream, downstream] = ['source', 'recomputed'].includes(this.role)
      ? ['seen', 'logged']
      : ['logged', 'seen'];
    const differing = database.prepare(`
      SELECT key, CASE WHEN ${downstream} IS NULL THEN 'missing' WHEN ${upstream} IS NULL THEN 'extra' ELSE 'different' END AS kind
      FROM rows WHERE key > ? AND key <= ? AND seen IS NOT logged AND NOT isExcused AND NOT isLater ${allowsExtra ? 'AND logged NOT NULL' : ''}`);
    const sums = database.prepare(`
      SELECT count(held) AS held, coalesce(sum(held), 0) AS heldSum, count(wanted) AS logged, coalesce(sum(wanted), 0) AS loggedSum, sum(isLater) AS later
      FROM (SELECT isLater, iif(isLater, NULL, seen) AS held, iif(isLater, NULL, iif(isExcused, seen, logged)) AS wanted FROM rows WHERE key > ? AND key <= ?)`);
    const totals = { position, held: { count: 0, digest: 0 }, logged: { count: 0, digest: 0 }, changedSince: 0 };
    const differences: Difference[] = [];
    let count = 0;
    // Any blob sorts after a number.
    for (let [start, end] = [0, pageEnd.get(0).key]; end; [start, end] = [end, pageEnd.get(end).key]) {
      for (const { key, kind } of differing.all(start, end))
        if (count++ < LISTED_MAX) differences.push({ key: Span.of(toBuffer(key).subarray(1)).text(), kind });
      const page = sums.get(start, end);
      totals.changedSince += page.later;
      for (const side of ['held', 'logged'] as const) {
        totals[side].count += page[side];
        totals[side].digest = (totals[side].digest + page[`${side}Sum`]) >>> 0;
      }
      await setImmediate();
    }
    const rows = this.role === 'recomputed' ? totals.held.count + totals.changedSince : this.rows;
    return { rows, differing: count, differences, totals };
  }
}

import assert from 'node:assert/strict';
import { existsSync, renameSync } from 'node:fs';
import { EvertError } from '../../../base/errors.ts';
import { type Database, ensureFormat, openDatabase, storedFormat, useWriteAheadLog } from '../../../base/sqlite.ts';
import type { Checkpoint } from '../backend.ts';
import { assertWellFormed } from '../checkpoint.ts';
import { assertFormatFits, formatOf } from '../format.ts';
import { firstShardKept, SHARDS_MAX } from '../time-series.ts';
import type { Cells } from './cells.ts';
import { ShardWriter } from './shard-writer.ts';
import {
  dropsOf,
  fileTablesOf,
  indexesOf,
  inShard,
  type Layout,
  readCheckpoint,
  type Shard,
  tablesOf,
} from './tables.ts';
import { WalLimit } from './wal-limit.ts';

/** Each thread of a sort takes as much memory as the cache may. */
const SORT_SETTINGS = 'PRAGMA cache_size = -4096; PRAGMA threads = 2';

function connect(path: string, layout: Layout, isDraft: boolean): Database {
  const database = openDatabase(path);
  database.exec('PRAGMA page_size = 8192');
  // This makes the file shrink when a shard expires.
  if (layout.timeSeries && isDraft) database.exec('PRAGMA auto_vacuum = FULL');
  // Nobody reads a draft, and a rollback journal writes a new page once where the write-ahead log writes it twice.
  if (!isDraft) useWriteAheadLog(database);
  // A power cut may undo the last transactions, offsets and all, and the log then gives them again.
  database.exec(`PRAGMA synchronous = NORMAL; PRAGMA cache_size = -65536; PRAGMA wal_autocheckpoint = 8192;
    PRAGMA journal_size_limit = ${2 ** 27}`);
  const what = `the index file ${path}`;
  if (storedFormat(database) !== 0) assertFormatFits(what, storedFormat(database), layout.fields);
  ensureFormat(database, what, formatOf(layout.fields), fileTablesOf(layout));
  database.function('to_double', { deterministic: true }, (text: string) => Number(text));
  return database;
}

/** Writes one generation's file. Until it is ready, the file is a draft under another name. */
export class SqliteWriter {
  readonly checkpoint: Checkpoint | undefined;
  count: number;
  private draft: string | undefined;
  private database: Database;
  private readonly shards: Set<number>;
  private readonly writers = new Map<Shard, ShardWriter>();
  private readonly walLimit: WalLimit;

  constructor(
    private readonly path: string,
    private readonly layout: Layout,
  ) {
    this.walLimit = new WalLimit(path);
    this.draft = existsSync(path) ? undefined : `${path}.draft`;
    this.database = connect(this.draft ?? path, layout, this.draft !== undefined);
    const stored = layout.timeSeries ? this.database.prepare('SELECT shard FROM shards').all() : [];
    this.shards = new Set(stored.map(({ shard }) => shard));
    const { checkpoint, documents } = readCheckpoint(this.database);
    this.checkpoint = checkpoint;
    this.count = documents;
    if (checkpoint) this.assertConsistent(checkpoint);
    // The last writer may have been killed between its commit and the renaming of the draft.
    if (checkpoint?.ready) this.publish();
  }

  /** Applies the documents in order. Queries see none of them before the next `commit`. */
  write(byShard: ReadonlyMap<Shard, Cells>): void {
    const database = this.begin();
    for (const [shard, cells] of byShard) {
      if (shard !== undefined && !this.shards.has(shard)) this.addShard(shard);
      if (!this.writers.has(shard)) this.writers.set(shard, new ShardWriter(database, this.layout.fields, shard));
      this.count += this.writers.get(shard)!.write(cells);
    }
  }

  /** Stores the checkpoint together with what `write` has applied, and drops the shards expired by its time. */
  commit(checkpoint: Checkpoint): void {
    const { layout, shards } = this;
    const database = this.begin();
    const firstKept = firstShardKept(layout.timeSeries, checkpoint.syncedAtMs);
    for (const shard of shards) if (shard < firstKept) this.dropShard(shard);
    this.assertConsistent(checkpoint);
    database.prepare('INSERT OR REPLACE INTO checkpoint VALUES (1, ?, ?)').run(JSON.stringify(checkpoint), this.count);
    // The indexes are created last, because one sort costs less than keeping them in order throughout the build.
    if (this.draft && checkpoint.ready) {
      database.exec(SORT_SETTINGS);
      for (const shard of [undefined, ...shards]) database.exec(inShard(indexesOf(layout), shard));
    }
    database.exec('COMMIT');
    if (checkpoint.ready) this.publish();
  }

  close(): void {
    const { database } = this;
    // The driver keeps the connection, and its lock, for as long as its statements are not collected.
    if (database.isTransaction) database.exec('ROLLBACK');
    database.close();
  }

  /** The checkpoint, the count and the list of shards are stored in one transaction, so they always agree. */
  private assertConsistent(checkpoint: Checkpoint): void {
    assertWellFormed(checkpoint);
    assert(this.count >= 0, `the index file ${this.path} counts ${this.count} documents`);
    const firstKept = firstShardKept(this.layout.timeSeries, checkpoint.syncedAtMs);
    assert(
      Math.min(...this.shards) >= firstKept,
      `the index file ${this.path} has a shard that its checkpoint has expired`,
    );
  }

  private begin(): Database {
    if (this.database.isTransaction) return this.database;
    this.walLimit.enforce();
    this.database.exec('BEGIN IMMEDIATE');
    return this.database;
  }

  private addShard(shard: number): void {
    const { layout, shards } = this;
    if (shards.size >= SHARDS_MAX)
      throw new EvertError(
        'BACKEND_REFUSED',
        `its events need more than ${SHARDS_MAX} shards`,
        'Give timeSeries a longer shard or a shorter retention, and rebuild.',
      );
    const indexes = this.draft ? '' : indexesOf(layout);
    this.database.exec(inShard(`INSERT INTO shards VALUES (${shard}); ${tablesOf(layout.fields)}; ${indexes}`, shard));
    shards.add(shard);
  }

  private dropShard(shard: number): void {
    const { database } = this;
    this.count -= database.prepare(inShard('SELECT count(*) AS count FROM documents#', shard)).get().count;
    database.exec(inShard(`DELETE FROM shards WHERE shard = ${shard}; ${dropsOf(this.layout.fields)}`, shard));
    this.shards.delete(shard);
    this.writers.delete(shard);
  }

  /** Gives a draft its final name, under which readers find it. */
  private publish(): void {
    if (!this.draft) return;
    useWriteAheadLog(this.database);
    this.close();
    this.writers.clear();
    renameSync(this.draft, this.path);
    this.draft = undefined;
    this.database = connect(this.path, this.layout, false);
  }
}

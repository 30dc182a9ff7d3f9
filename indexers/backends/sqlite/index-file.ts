import { assertFormat } from '../../../base/errors.ts';
import { type Database, inTransaction, openDatabase, type Statement, storedFormat } from '../../../base/sqlite.ts';
import type { Cell } from './cells.ts';
import { INDEX_FORMAT } from './tables.ts';

/** In characters. Subscriptions ask the same again and again, and SQL over many shards is slow to prepare. */
const KEPT_SQL_MAX = 2 ** 18;

/** A generation's file, open for reading. */
export class IndexFile {
  readonly database: Database;
  /** What the SQL function `bucket(KEY, MS)` gives, for the query that is running. */
  buckets: readonly (((ms: number) => number) | undefined)[] = [];
  private readonly statements = new Map<string, Statement>();
  private keptLength = 0;
  private stop: Int32Array | undefined;

  constructor(path: string) {
    this.database = openDatabase(path, { readOnly: true });
    assertFormat(`the index file ${path}`, storedFormat(this.database), INDEX_FORMAT);
    this.database.function('bucket', { deterministic: true }, (key: number, ms: number | null) =>
      ms === null ? null : this.buckets[key]!(ms),
    );
    // The driver cannot interrupt a statement, so ours call this now and then.
    this.database.function('may_go_on', () => this.mayGoOn());
  }

  /** In one transaction. Another thread ends it by storing anything but 0 in `stop`. */
  read<Result>(stop: Int32Array | undefined, work: () => Result): Result {
    this.stop = stop;
    try {
      return inTransaction(this.database, 'read', work);
    } catch (error) {
      // A statement that has failed would fail once more.
      this.forget();
      throw error;
    }
  }

  /** Whole numbers are bigints. Read the rows to their end. */
  *rows<Row extends unknown[]>(sql: string, values: readonly Cell[] = []): Iterable<Row> {
    const statement = this.statements.get(sql) ?? this.prepare(sql);
    for (const row of statement.iterate(...values)) {
      this.mayGoOn();
      yield row as Row;
    }
  }

  private prepare(sql: string): Statement {
    if (this.keptLength > KEPT_SQL_MAX) this.forget();
    const statement = this.database.prepare(sql);
    statement.setReadBigInts(true);
    statement.setReturnArrays(true);
    this.statements.set(sql, statement);
    this.keptLength += sql.length;
    return statement;
  }

  private forget(): void {
    this.statements.clear();
    this.keptLength = 0;
  }

  private mayGoOn(): 1 {
    if (this.stop && Atomics.load(this.stop, 0) !== 0) throw new Error('the read was stopped');
    return 1;
  }
}

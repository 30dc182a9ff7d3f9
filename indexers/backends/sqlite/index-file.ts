import { assertFormat } from '../../../base/errors.ts';
import { type Database, inTransaction, openDatabase, type Statement, storedFormat } from '../../../base/sqlite.ts';
import { parseNumeric } from '../../../sql/types/numbers.ts';
import { NEWEST_FORMAT } from '../format.ts';
import { RESULT_SIZE_MAX } from '../result-size.ts';
import type { Cell } from './cells.ts';

/** Statements are cached, because subscriptions repeat their queries, and SQL over many shards is slow to prepare. */
const CACHED_SQL_LENGTH_MAX = 2 ** 18;

function addDecimals(sum: string | null, text: string | null): string | null {
  return sum === null || text === null ? (sum ?? text) : String(parseNumeric(sum)!.plus(parseNumeric(text)!));
}

export interface ReadLimits {
  /** Another thread can stop the read by storing anything but 0 here. */
  readonly stop: Int32Array;
  readonly sizeMax: number;
}

/** A generation's file, open for reading. */
export class IndexFile {
  readonly database: Database;
  readonly format: number;
  /** What the SQL function `bucket(KEY, MS)` gives, for the query that is running. */
  buckets: readonly (((ms: number) => number) | undefined)[] = [];
  /** How large the result of the query that is running may be. */
  sizeMax = RESULT_SIZE_MAX;
  private readonly statements = new Map<string, Statement>();
  private cachedLength = 0;
  private stop: Int32Array | undefined;

  constructor(path: string) {
    this.database = openDatabase(path, { readOnly: true });
    this.format = storedFormat(this.database);
    if (this.format !== 1) assertFormat(`the index file ${path}`, this.format, NEWEST_FORMAT);
    this.database.aggregate('decimal_sum', { start: null, step: addDecimals });
    this.database.function('bucket', { deterministic: true }, (key: number, ms: number | null) =>
      ms === null ? null : this.buckets[key]!(ms),
    );
    // The driver cannot interrupt a statement, so ours call this now and then.
    this.database.function('may_go_on', () => this.mayGoOn());
  }

  /** Runs `work` in one transaction. */
  read<Result>(limits: ReadLimits | undefined, work: () => Result): Result {
    this.stop = limits?.stop;
    this.sizeMax = limits?.sizeMax ?? RESULT_SIZE_MAX;
    try {
      return inTransaction(this.database, 'read', work);
    } catch (error) {
      // A cached statement that has failed would fail again at its next use.
      this.clearCache();
      throw error;
    }
  }

  /** Whole numbers come as bigints. The caller must read all the rows, because the statement is used again. */
  *rows<Row extends unknown[]>(sql: string, values: readonly Cell[] = []): Iterable<Row> {
    const statement = this.statements.get(sql) ?? this.prepare(sql);
    for (const row of statement.iterate(...values)) {
      this.mayGoOn();
      yield row as Row;
    }
  }

  private prepare(sql: string): Statement {
    if (this.cachedLength > CACHED_SQL_LENGTH_MAX) this.clearCache();
    const statement = this.database.prepare(sql);
    statement.setReadBigInts(true);
    statement.setReturnArrays(true);
    this.statements.set(sql, statement);
    this.cachedLength += sql.length;
    return statement;
  }

  private clearCache(): void {
    this.statements.clear();
    this.cachedLength = 0;
  }

  private mayGoOn(): 1 {
    if (this.stop && Atomics.load(this.stop, 0) !== 0) throw new Error('the read was stopped');
    return 1;
  }
}

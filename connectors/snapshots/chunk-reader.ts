// Reads a table in short queries along its key, so that no transaction of ours blocks vacuum or a migration.
import pg from 'pg';
import copyStreams from 'pg-copy-streams';
import { ByteWriter, Span } from '../../base/bytes.ts';
import { UnfitRowError } from '../catalog/row-encoder.ts';
import { fromClause, type SourceTable } from '../catalog/source-table.ts';
import { CopyParser } from '../protocol/copy-text.ts';
import { type Database, databaseError, stateOf } from '../protocol/database.ts';

export const KEYS_PER_CHUNK = 100;
const FIRST_ROWS = 1000;
const ROWS_MAX = 50_000;
const CHUNK_BYTES = 4 * 2 ** 20;
/** A chunk is sized by the rows before it. Its own rows can be far larger, so it is cut off at this size. */
const CHUNK_BYTES_MAX = 32 * 2 ** 20;
/** These SQLSTATEs say that a key's text is no value of its column's type. */
const BAD_VALUE = /^22/;

export class Chunk {
  count = 0;
  /** The key that the next chunk starts after. It is undefined if the table has no more rows. */
  last: string | undefined;
  readonly bytes = new ByteWriter(2 ** 16);
  /** The rows that cannot be encoded. They are counted, and not visited. */
  readonly unfit: UnfitRowError[] = [];

  /** Each value is framed with the schema id 0. The two spans are reused from row to row. */
  visit(onRow: (key: Span, value: Span) => void): void {
    const rest = Span.of(this.bytes.view());
    const key = new Span();
    const value = new Span();
    const take = (into: Span): Span => {
      const length = rest.takeVarint();
      rest.start += length;
      return into.point(rest.buffer, rest.start - length, rest.start);
    };
    while (rest.length > 0) onRow(take(key), take(value));
  }
}

export class ChunkReader {
  private rows = FIRST_ROWS;
  private readonly key = new ByteWriter();
  private readonly keyList: string;
  private readonly skipsUnfit: boolean;
  private readonly readsChildren: boolean;

  /**
   * A snapshot reads the rows that Postgres streams. An audit reads those that a query of the table gives, so it finds
   * the rows of children that the topic lacks.
   */
  constructor(
    private readonly database: Database,
    private readonly source: SourceTable,
    rows: 'streamed' | 'queried' = 'queried',
  ) {
    this.readsChildren = rows === 'queried' && source.children.length > 0;
    this.skipsUnfit = rows === 'streamed';
    this.keyList = source.keyNames.map((name) => pg.escapeIdentifier(name)).join(', ');
  }

  /** Reads the rows that follow a key, or the table's first rows. */
  async after(key: string | undefined, rowsMax: number, limit = Math.min(this.rows, rowsMax)): Promise<Chunk> {
    const chunk = new Chunk();
    const where = key === undefined ? '' : `WHERE (${this.keyList}) > ${this.literalOf(key)}`;
    const isWhole = await this.copy(`${where} ORDER BY ${this.keyList} LIMIT ${limit}`, chunk, CHUNK_BYTES_MAX);
    const hasMore = !isWhole || chunk.count === limit;
    // The next chunk starts after the last key that can be encoded, so this one needs to have such a key.
    if (hasMore && chunk.unfit.filter(({ isKeyUnfit }) => isKeyUnfit).length === chunk.count) {
      if (limit >= ROWS_MAX) throw chunk.unfit[0];
      return this.after(key, rowsMax, Math.min(8 * limit, ROWS_MAX));
    }
    if (hasMore) chunk.last = this.key.text();
    const fitting = Math.ceil((CHUNK_BYTES * chunk.count) / (chunk.bytes.length + 1));
    this.rows = Math.max(1, Math.min(fitting, 8 * limit, ROWS_MAX));
    return chunk;
  }

  /** Reads the rows of these keys, and skips texts that are no keys. The connection must be in a transaction. */
  async at(keys: readonly string[], chunk = new Chunk()): Promise<Chunk> {
    const literals = keys.flatMap((key) => this.literalOf(key) ?? []);
    if (literals.length === 0) return chunk;
    await this.database.query('read rows', 'SAVEPOINT keys');
    try {
      await this.copy(`WHERE (${this.keyList}) IN (${literals.join(', ')})`, chunk, Infinity);
    } catch (error) {
      if (!BAD_VALUE.test(stateOf(error))) throw error;
      await this.database.query('read rows', 'ROLLBACK TO keys');
      if (keys.length > 1) for (const key of keys) await this.at([key], chunk);
    }
    return chunk;
  }

  private literalOf(key: string): string | undefined {
    const values = this.source.encoder.valuesOf(key);
    return values && `(${values.map((value) => pg.escapeLiteral(value)).join(', ')})`;
  }

  /** Returns false if it skipped the last rows for lack of room. */
  private async copy(clauses: string, chunk: Chunk, bytesMax: number): Promise<boolean> {
    const { source, key } = this;
    const { encoder, columns, sqlName } = source;
    const list = columns.map((name) => pg.escapeIdentifier(name)).join(', ');
    // A parent and its children can repeat a key.
    const rows = this.readsChildren
      ? `DISTINCT ON (${this.keyList}) ${list} FROM ${sqlName}`
      : `${list} ${fromClause(source)}`;
    const sql = `COPY (SELECT ${rows} ${clauses}) TO STDOUT`;
    const parser = new CopyParser(columns.length);
    let isWhole = true;
    try {
      for await (const text of this.database.client.query(copyStreams.to(sql))) {
        isWhole &&= chunk.bytes.length < bytesMax;
        if (!isWhole) continue;
        parser.push(text, (cells) => {
          chunk.count++;
          try {
            encoder.writeKey(cells, key);
            const value = encoder.encode(cells, 0);
            chunk.bytes.sized(key).sized(value);
          } catch (error) {
            if (!(error instanceof UnfitRowError && this.skipsUnfit)) throw error;
            chunk.unfit.push(error);
          }
        });
      }
      if (isWhole) parser.end();
    } catch (error) {
      throw databaseError(`copy ${sqlName}`, error);
    }
    return isWhole;
  }
}

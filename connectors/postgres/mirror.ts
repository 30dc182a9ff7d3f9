import { ByteWriter, Span } from '../../base/bytes.ts';
import { EvertError } from '../../base/errors.ts';
import { openDatabase, toBuffer } from '../../base/sqlite.ts';
import type { Log } from '../../log/log.ts';
import { RecordCursor } from '../../log/record-cursor.ts';
import { scanAll } from '../../log/scan.ts';
import { bodyOf, schemaIdOf } from '../../schema/frame.ts';
import { type Projection, projection } from '../../schema/projection.ts';
import { type Registry, requireSchema } from '../../schema/registry.ts';
import { Schema } from '../../schema/schema.ts';
import type { Carry } from './row-encoder.ts';

const KEYS_A_PAGE = 10_000;

/**
 * The newest row of each key of a table's topic, in a temporary file. It knows what Postgres does not send:
 * the large values that an update left alone, and the keys that a TRUNCATE removed. Few tables ever need one.
 */
export class Mirror {
  private readonly database = openDatabase('');
  private readonly put;
  private readonly remove;
  private readonly get;
  private readonly schemas = new Map<number, Schema>();
  private readonly projections = new Map<string, Projection>();
  private round = 0;

  constructor(
    private readonly topic: string,
    private readonly registry: Registry,
  ) {
    this.database.exec(`PRAGMA journal_mode = OFF; BEGIN;
      CREATE TABLE rows (key BLOB NOT NULL UNIQUE, round INTEGER NOT NULL, value BLOB NOT NULL)`);
    this.put = this.database.prepare('INSERT OR REPLACE INTO rows VALUES (?, ?, ?)');
    this.remove = this.database.prepare('DELETE FROM rows WHERE key = ?');
    this.get = this.database.prepare('SELECT value FROM rows WHERE key = ?');
  }

  async load(log: Log, signal: AbortSignal): Promise<void> {
    for await (const fetched of scanAll(log, this.topic, signal)) {
      for (const record = new RecordCursor(fetched); record.next(); )
        if (record.key) this.write(record.key, record.value);
    }
    signal.throwIfAborted();
  }

  write(key: Span, value: Span | null): void {
    if (value) this.put.run(boundKey(key), this.round, value.view());
    else this.remove.run(boundKey(key));
  }

  /** Makes every row so far a stale one, until it is written again. */
  age(): void {
    this.round++;
  }

  /** The caller must delete each page's keys, which is what leads to the next. */
  *staleKeys(): Generator<Span[]> {
    const select = this.database.prepare(
      'SELECT rowid, key FROM rows WHERE round < ? AND rowid > ? ORDER BY rowid LIMIT ?',
    );
    for (let page = select.all(this.round, 0, KEYS_A_PAGE); page.length > 0; ) {
      yield page.map(({ key }) => Span.of(toBuffer(key).subarray(1)));
      page = select.all(this.round, page.at(-1).rowid, KEYS_A_PAGE);
    }
  }

  async carryFrom(key: Span): Promise<Carry> {
    const stored = this.get.get(boundKey(key));
    if (!stored) throw this.missing('row');
    const value = Span.of(toBuffer(stored.value));
    const schemaId = schemaIdOf(value);
    const writer = this.schemas.get(schemaId) ?? (await requireSchema(this.registry, schemaId, this.topic));
    this.schemas.set(schemaId, writer);
    return (field, out) => {
      if (!writer.type.fields.some(({ name }) => name === field.name)) throw this.missing(`column ${field.name}`);
      const name = JSON.stringify([schemaId, field]);
      const project = this.projections.get(name) ?? projection(writer, Schema.of({ ...writer.type, fields: [field] }));
      this.projections.set(name, project);
      project(bodyOf(value, new Span()), out);
    };
  }

  close(): void {
    this.database.close();
  }

  private missing(what: string): EvertError {
    const problem = `an update left a large value unchanged, and ${this.topic} does not have that ${what}`;
    return new EvertError(
      'TOPIC_MISMATCH',
      problem,
      'Give the connector a new name, so that it copies its tables again.',
    );
  }
}

const keyBytes = new ByteWriter();

/** With a byte in front, because the driver binds an empty buffer as NULL. */
function boundKey(key: Span): Buffer {
  return keyBytes.clear().byte(0).span(key).view();
}

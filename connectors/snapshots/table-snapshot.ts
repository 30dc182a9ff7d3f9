// Copies a table's rows while its changes stream on. Each chunk is written where the stream reaches the transaction that
// read it, less the rows that have changed since, so the topic never goes back in time.
import { Span } from '../../base/bytes.ts';
import { formatCount } from '../../base/format.ts';
import { PROGRESS_EVERY_MS } from '../../base/logger.ts';
import { every, Pace } from '../../base/time.ts';
import type { RecordCursor } from '../../log/record-cursor.ts';
import { setSchemaId } from '../../schema/frame.ts';
import type { Capture } from '../capture.ts';
import { type CapturedTable, withSnapshotEnded } from '../capture-cut.ts';
import { readFingerprints } from '../catalog/shape.ts';
import { Database } from '../protocol/database.ts';
import { pin, survey } from '../survey.ts';
import { Mirror } from '../writing/mirror.ts';
import type { TableWriter } from '../writing/table-writer.ts';
import { type Chunk, ChunkReader, KEYS_A_CHUNK } from './chunk-reader.ts';
import { awaitWriters } from './open-transactions.ts';
import { SnapshotWindow, Visibility } from './snapshot-window.ts';

const PRESENT = Span.of('1');

/** Works on a table's snapshot and wanted keys until they are done, or the table has changed. */
export async function copyTable(capture: Capture, table: TableWriter, signal: AbortSignal): Promise<void> {
  const overlap = new SnapshotWindow();
  table.overlap = overlap;
  await Database.use(capture.parts.config.url, { signal }, (database) =>
    new TableSnapshot(capture, table, overlap, database, signal).run(),
  );
  table.overlap = undefined;
}

class TableSnapshot {
  private readonly name: string;
  /** What the chunks are read for. One that arrives after either has changed is dropped. */
  private copyId: string | undefined;
  private fingerprint = '';
  private isSpoiled = false;

  constructor(
    private readonly capture: Capture,
    private readonly table: TableWriter,
    private readonly overlap: SnapshotWindow,
    private readonly database: Database,
    private readonly signal: AbortSignal,
  ) {
    this.name = table.source.config.name;
  }

  private get cut(): CapturedTable {
    return this.capture.cutOf(this.table);
  }

  private get isCurrent(): boolean {
    return !this.isSpoiled && this.cut.copy?.id === this.copyId && this.cut.shape.fingerprint === this.fingerprint;
  }

  async run(): Promise<void> {
    const { capture, table, database, signal } = this;
    await survey(capture, database, table, signal, () => this.begin());
    // They may have changes which the stream has passed by, or will never send.
    const onLook = (seen: Visibility): void => void this.overlap.advance(seen);
    await awaitWriters(database, table.source, signal, (note) => this.tell(note), onLook);
    await this.readAll(new ChunkReader(database, table.source));
    this.overlap.isNoting = false;
    if (this.isCurrent && this.cut.copy) await this.sweep();
    if (this.copyId) capture.parts.lease.note = undefined;
  }

  private async begin(): Promise<void> {
    const { capture, table } = this;
    const { copy, shape } = this.cut;
    this.overlap.isNoting = true;
    this.copyId = copy?.id;
    this.fingerprint = shape.fingerprint;
    if (!copy || copy.since) return;
    await capture.commit();
    const since = await capture.endsOf(table);
    if (this.isCurrent) capture.amend(table, (cut) => ({ ...cut, copy: { ...copy, since } }));
  }

  /** The next chunk is read while the last is on its way through the stream. */
  private async readAll(reader: ChunkReader): Promise<void> {
    const { copy } = this.cut;
    const pace = new Pace(copy?.rowsPerSecond ?? this.capture.parts.config.snapshotRate);
    const isReportDue = every(PROGRESS_EVERY_MS);
    let [after, isRead, written] = [copy?.after, copy?.isRead ?? !copy, Promise.resolve()];
    while (this.isCurrent) {
      const keys = this.cut.wanted?.slice(0, KEYS_A_CHUNK);
      if (keys) {
        await (await this.read(() => reader.at(keys), keys))?.done;
        if (isRead) continue;
      }
      if (isRead) break;
      const next = await this.read(() => reader.after(after, pace.portion));
      if (!next) break;
      await written;
      [after, isRead, written] = [next.chunk.last, next.chunk.last === undefined, next.done];
      if (isRead) await written;
      else await pace.after(next.chunk.count, this.signal);
      if (isReportDue()) this.tell(`copying ${this.name}: ${formatCount(this.cut.copy?.rows ?? 0)} rows so far`);
    }
    await written;
  }

  /** Undefined when the table has been altered. */
  private async read(
    query: () => Promise<Chunk>,
    keys?: readonly string[],
  ): Promise<{ chunk: Chunk; done: Promise<void> } | undefined> {
    const { capture, database } = this;
    const { source } = this.table;
    const what = `copy ${source.sqlName}`;
    await pin(database, source);
    const [fingerprint] = await readFingerprints(database, capture.parts.slot.name, [source.config]);
    this.isSpoiled ||= fingerprint !== this.fingerprint;
    if (this.isSpoiled) return void (await database.query(what, 'ROLLBACK'));
    // Taken first: to think a change unseen that was seen does no harm.
    const { snapshot } = await database.row<{ snapshot: string }>(
      what,
      'SELECT pg_current_snapshot()::text AS snapshot',
    );
    const chunk = await query();
    const { done } = await capture.marks.leave(database, this.signal, async () =>
      this.write(chunk, new Visibility(snapshot), keys),
    );
    await database.query(what, 'COMMIT');
    return { chunk, done };
  }

  /** `keys` are those that were asked for, of which the ones that the chunk lacks have gone. */
  private write(chunk: Chunk, visibility: Visibility, keys: readonly string[] | undefined): void {
    const { capture, table, overlap } = this;
    if (!overlap.advance(visibility)) this.isSpoiled = true;
    if (!this.isCurrent) return;
    const { timeMs, lsn } = capture.draft;
    const { schemaId } = this.cut.shape;
    const headers = capture.headers('snapshot', Span.of(lsn!));
    const [gone, settled] = [new Set(keys), new Set(keys)];
    const writeRow = (key: Span, read: Span | null): void => {
      const value = overlap.isEmpty ? read : overlap.update(key.text(), read);
      if (value === 'moved') settled.delete(key.text());
      else if (value !== 'whole') table.write(timeMs, key, value, headers);
    };
    chunk.visit((key, value) => {
      if (keys) gone.delete(key.text());
      writeRow(key, setSchemaId(value, schemaId));
    });
    for (const key of gone) writeRow(Span.of(key), null);
    capture.amend(table, ({ copy, ...cut }) => {
      const wanted = cut.wanted?.filter((key) => !settled.has(key));
      if (keys) return { ...cut, copy, wanted: wanted?.length ? wanted : undefined };
      return {
        ...cut,
        copy: { ...copy!, after: chunk.last, isRead: chunk.last === undefined, rows: copy!.rows + chunk.count },
      };
    });
  }

  /** Every row has been written since the copy began, so a key that has not is no longer in the table. */
  private async sweep(): Promise<void> {
    const { capture, table, signal } = this;
    const { log } = capture.parts.context;
    const { since = [], rows } = this.cut.copy!;
    const hasOld = since.some((offset) => offset > 0);
    const stale = Mirror.temporary(table.outbox.topic);
    const ifOld = ({ value, offset, source }: RecordCursor): Span | null =>
      value && offset < since[source.partition]! ? PRESENT : null;
    const finish = async (): Promise<void> => {
      await capture.commit();
      await capture.endsOf(table);
      if (hasOld) await stale.catchUp(log, signal, ifOld);
      if (!this.isCurrent || this.cut.wanted) return;
      const { timeMs, lsn } = capture.draft;
      const headers = capture.headers('snapshot', Span.of(lsn!));
      let removed = 0;
      for (const key of stale.drain()) {
        table.write(timeMs, key, null, headers);
        removed++;
        if (capture.isFull) await capture.commit();
      }
      if (this.isCurrent) capture.amend(table, (cut) => withSnapshotEnded(cut, timeMs));
      capture.log(
        `copied ${formatCount(rows)} rows of ${this.name}${removed > 0 ? `, and removed ${formatCount(removed)}` : ''}`,
      );
    };
    try {
      // Most of the topic is read while the stream goes on.
      if (hasOld) await stale.catchUp(log, signal, ifOld);
      await (await capture.marks.leave(this.database, signal, finish)).done;
    } finally {
      stale.close();
    }
  }

  private tell(note: string): void {
    this.capture.parts.lease.note = note;
    this.capture.log(note);
  }
}

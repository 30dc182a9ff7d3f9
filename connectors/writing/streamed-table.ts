import { isDeepStrictEqual } from 'node:util';
import { ByteWriter, Span } from '../../base/bytes.ts';
import { formatCount } from '../../base/format.ts';
import { HEADER } from '../../log/headers.ts';
import { bodyOf, FRAME_BYTES } from '../../schema/frame.ts';
import type { Capture } from '../capture.ts';
import { withRereads, withUnknownSpan } from '../capture-cut.ts';
import type { TypeCatalog } from '../catalog/type-catalog.ts';
import type { Cells } from '../protocol/cells.ts';
import { type Lsn, parseLsn } from '../protocol/lsn.ts';
import { type Relation, readChange, TAG } from '../protocol/pgoutput.ts';
import type { Transaction } from '../protocol/transaction.ts';
import type { Redo, Touch } from '../snapshots/snapshot-window.ts';
import type { RowChange } from './change-event.ts';
import type { Mirror } from './mirror.ts';
import { RowFormat } from './row-format.ts';
import type { TableWriter } from './table-writer.ts';

const INCOMPLETE = Span.of('incomplete');

export interface StreamContext {
  readonly capture: Capture;
  readonly transaction: Transaction;
  readonly types: TypeCatalog;
  /** A stream has one row in hand at a time, whatever its table. It may wait with it, so no other stream shares them. */
  readonly before: Cells;
  readonly after: Cells;
  /** Commits what has been read, wherever the stream is. */
  commit(): Promise<void>;
}

/** Turns the stream's messages about one captured table into records. */
export class StreamedTable {
  private readonly fromLsn: Lsn;
  private relation: Relation | undefined;
  /** Made from `relation` at the first row that needs it. */
  private format: RowFormat | 'unusable' | undefined;
  private readonly oldKey = new ByteWriter();
  private readonly newKey = new ByteWriter();
  private readonly oldRow = new ByteWriter();

  constructor(
    private readonly context: StreamContext,
    private readonly writer: TableWriter,
  ) {
    this.fromLsn = parseLsn(context.capture.cutOf(writer).fromLsn);
  }

  describe(relation: Relation): void {
    if (isDeepStrictEqual(relation, this.relation)) return;
    this.relation = relation;
    this.format = undefined;
  }

  /** Returns a promise only in the rare cases that need the registry or the mirror. */
  apply(buffer: Buffer, at: number): Promise<void> | undefined {
    const { format, writer } = this;
    if (this.context.transaction.commitLsn < this.fromLsn || format === 'unusable') return undefined;
    if (!format) return this.adoptRelation().then(() => this.apply(buffer, at));
    const { encoder } = format;
    const { before, after } = this.context;
    const operation = buffer[at] === TAG.insert ? 'insert' : buffer[at] === TAG.update ? 'update' : 'delete';
    const old = readChange(buffer, at, before, after);
    const key = encoder.writeKey(operation === 'delete' ? before : after, this.newKey);
    const oldKey = old !== 'nothing' && operation === 'update' ? encoder.writeKey(before, this.oldKey) : key;
    const isPartial = operation !== 'delete' && after.hasUnchanged && encoder.lacksValues(after);
    if (!isPartial && (operation === 'insert' || !writer.changes)) return this.write(format, operation, oldKey, key);
    // A partitioned table's old rows follow each partition's identity, and can have nulls for what they lack.
    if (!isPartial && old === 'row' && !writer.source.isPartitioned) {
      const row = encoder.encode(before, 0);
      return this.write(format, operation, oldKey, key, this.oldRow.clear().range(row, FRAME_BYTES, row.end));
    }
    return this.mirror()
      .then((mirror) => format.bodyOf(mirror.get(oldKey)))
      .then((previous) => this.write(format, operation, oldKey, key, previous, isPartial));
  }

  /** If it is cut short, the next run removes the keys that are left. */
  async truncate(): Promise<void> {
    const { writer, context } = this;
    const { capture, transaction } = context;
    if (transaction.commitLsn < this.fromLsn) return;
    const format = writer.changes && (this.format ?? (await this.adoptRelation()));
    const mirror = await this.mirror();
    let count = 0;
    for (const key of mirror.drain()) {
      const headers = capture.headers('truncate', transaction.lsnText, transaction.idText);
      const row = format instanceof RowFormat ? await format.bodyOf(mirror.get(key)) : undefined;
      writer.write(transaction.timeMs, key, null, headers);
      if (format instanceof RowFormat) {
        const change: RowChange = { operation: 'delete', before: row, after: undefined };
        headers.add(HEADER.id, transaction.rowId(key));
        writer.writeChange(transaction.timeMs, key, format.ids.changesSchemaId!, change, headers);
      }
      if (capture.isFull) await context.commit();
      count++;
    }
    if (count > 0) capture.log(`removed ${formatCount(count)} rows from ${writer.source.config.name}`);
  }

  private write(
    format: RowFormat,
    operation: RowChange['operation'],
    oldKey: Span,
    key: Span,
    previous?: Span,
    isPartial = false,
  ): undefined {
    const { writer } = this;
    const { capture, transaction, after } = this.context;
    const { timeMs } = transaction;
    const { encoder, ids } = format;
    const headers = capture.headers(operation, transaction.lsnText, transaction.idText);
    const isMoved = oldKey !== key && !oldKey.equals(key);
    const isIncomplete = isPartial && encoder.lacksValues(after, previous);
    const value = operation === 'delete' ? null : encoder.encode(after, ids.schemaId, isPartial ? previous : undefined);
    if (isMoved) writer.write(timeMs, oldKey, null, headers);
    if (!isIncomplete) writer.write(timeMs, key, value, headers);
    if (isPartial) this.doubtCarried(oldKey, key, isMoved, isIncomplete);
    if (writer.overlap) {
      if (isMoved) writer.overlap.note(oldKey, transaction.id, 'whole', 0);
      const touch: Touch = !isPartial ? 'whole' : isMoved ? 'moved' : redoOf(format, after.detach());
      writer.overlap.note(key, transaction.id, touch, isPartial ? value!.length : 0);
    }
    if (!writer.changes) return undefined;
    headers.add(HEADER.id, transaction.changeId());
    if (isIncomplete || (operation !== 'insert' && !previous)) headers.add(HEADER.mark, INCOMPLETE);
    const change = { operation, before: previous, after: value ? bodyOf(value, new Span()) : undefined };
    writer.writeChange(timeMs, key, ids.changesSchemaId!, change, headers);
    return undefined;
  }

  /** While a snapshot is read, the mirror may lack a row or have an old one. The snapshot mends any that stays put. */
  private doubtCarried(oldKey: Span, key: Span, isMoved: boolean, isIncomplete: boolean): void {
    const { capture } = this.context;
    const { copy, wanted } = capture.cutOf(this.writer);
    const isInDoubt = copy && !copy.isRead ? isMoved : isIncomplete || (isMoved && wanted?.includes(oldKey.text()));
    if (isInDoubt) capture.amend(this.writer, (cut) => withRereads(cut, [key.text()]));
  }

  private async mirror(): Promise<Mirror> {
    const { writer, context } = this;
    // Carried values can make the records far larger than the messages.
    if (!writer.mirror || context.capture.isFull) await context.commit();
    return writer.mirror ?? context.capture.openMirror(writer);
  }

  private async adoptRelation(): Promise<RowFormat | 'unusable'> {
    const { writer } = this;
    const { capture, types } = this.context;
    const { sqlName } = writer.source;
    const format = await RowFormat.of(capture, writer, this.relation!, types);
    if (!format) {
      capture.log(`${sqlName} has had changes that do not name their rows by its key, and is copied again`);
      capture.amend(writer, (cut) => withUnknownSpan(cut, 'rows', capture.draft.timeMs));
    } else {
      const { schemaId } = format.ids;
      if (schemaId !== capture.cutOf(writer).schemaId)
        capture.log(`the columns of ${sqlName} have changed, and its rows now have schema ${schemaId}`);
      capture.amend(writer, (cut) => ({ ...cut, ...format.ids, key: format.encoder.key }));
    }
    this.format = format ?? 'unusable';
    return this.format;
  }
}

function redoOf({ encoder, ids }: RowFormat, cells: Cells): Redo {
  return (previous) => Span.of(Buffer.from(encoder.encode(cells, ids.schemaId, bodyOf(previous, new Span())).view()));
}

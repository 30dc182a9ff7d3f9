import { ByteWriter, type Span } from '../../base/bytes.ts';
import { EvertError } from '../../base/errors.ts';
import { formatCount } from '../../base/format.ts';
import { BATCH_BYTES_SETTING } from '../../log/batch-format.ts';
import type { Headers } from '../../log/headers.ts';
import { partitionFor } from '../../log/partitioner.ts';
import type { RecordBatchBuilder } from '../../log/record-batch-builder.ts';
import type { SourceTable } from '../catalog/source-table.ts';
import type { SnapshotWindow } from '../snapshots/snapshot-window.ts';
import { encodeChange, type RowChange } from './change-event.ts';
import type { Mirror } from './mirror.ts';

/** What a record has besides its key, its value and its headers. */
const RECORD_SPARE_BYTES = 32;

/** The way into one table's topic, and into its stream of changes. */
export class TableWriter {
  mirror: Mirror | undefined;
  /** While rows are being read from the table. */
  overlap: SnapshotWindow | undefined;
  private readonly change = new ByteWriter();

  constructor(
    /** As the catalog was at the stream's position. */
    public source: SourceTable,
    readonly outbox: RecordBatchBuilder,
    readonly changes: RecordBatchBuilder | undefined,
  ) {}

  /** A null value is a tombstone. */
  write(timeMs: number, key: Span, value: Span | null, headers: Headers): void {
    this.add(this.outbox, timeMs, key, value, headers);
    this.mirror?.write(key, value);
  }

  writeChange(timeMs: number, key: Span, schemaId: number, change: RowChange, headers: Headers): void {
    this.add(this.changes!, timeMs, key, encodeChange(change, schemaId, this.change), headers);
  }

  private add(to: RecordBatchBuilder, timeMs: number, key: Span, value: Span | null, headers: Headers): void {
    const sizeBytes = key.length + (value?.length ?? 0) + headers.length + RECORD_SPARE_BYTES;
    if (sizeBytes > to.recordBytesMax) throw this.tooLarge(to, key, sizeBytes);
    to.add(partitionFor(key, to.partitions), timeMs, key, value, headers);
  }

  private tooLarge({ topic, recordBytesMax }: RecordBatchBuilder, key: Span, sizeBytes: number): EvertError {
    const { name, place } = this.source.config;
    const enough = 2 ** Math.ceil(Math.log2(sizeBytes + 2 ** 11));
    return new EvertError(
      'ROW_TOO_LARGE',
      `row ${JSON.stringify(key.text())} of ${name} takes ${formatCount(sizeBytes)} bytes, and topic ${topic} allows ${formatCount(recordBytesMax)}`,
      `At ${place}, set topicSettings: { ${BATCH_BYTES_SETTING}: ${enough} }, or leave its large columns out with exclude.`,
    );
  }
}

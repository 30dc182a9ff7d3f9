// What a snapshot may do with the writer of its table.
import type { Span } from '../../base/bytes.ts';
import type { Headers } from '../../log/headers.ts';
import type { UnfitRowError } from '../catalog/row-encoder.ts';
import type { SourceTable } from '../catalog/source-table.ts';
import type { LeftOutRows } from './left-out-rows.ts';

/** Applies an update again, taking the large values that Postgres left out of it from the given record. */
export type Reapply = (previous: Span) => Span;

/**
 * What a streamed change did to one key.
 * - `whole`: it wrote a complete row or a tombstone, which depends on no earlier version.
 * - `moved`: it changed the row's key, and took large values from the old key's row.
 * - A function: it updated the row in place, and took large values from the row's earlier version.
 */
export type KeyChange = 'whole' | 'moved' | Reapply;

export interface ChangeListener {
  /** `key` is valid only during the call. `retainedBytes` is about the memory that keeping `change` would take. */
  onChange(key: Span, transactionId: number, change: KeyChange, retainedBytes: number): void;
}

export interface TableOutput {
  readonly topic: string;
  /** The table as the catalog described it at the stream's position. */
  readonly source: SourceTable;
  readonly leftOut: Pick<LeftOutRows, 'keepOnly'>;
  /** Replaces `source`. Call it only at a barrier. */
  adoptSource(source: SourceTable): void;
  /** Reports each change that the stream writes from here on to `listener`, and no longer to an earlier one. */
  listen(listener: ChangeListener | undefined): void;
  /** The result is valid until the next call. */
  headers(operation: 'snapshot', lsn: Span): Headers;
  /** Adds a record to the next commit. A null value is a tombstone. Outside the stream, call it only at a barrier. */
  write(timeMs: number, key: Span, value: Span | null, headers: Headers): void;
  /** Takes a row that cannot be encoded out of the topic, and names it. */
  leaveOut(timeMs: number, row: UnfitRowError, headers: Headers): void;
}

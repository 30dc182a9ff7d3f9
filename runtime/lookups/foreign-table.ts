// The rows of another program's table in a store, with what is kept beside them to follow tombstones and truncates.

import { ByteWriter, Span } from '../../base/bytes.ts';
import { MINUTE_MS } from '../../base/time.ts';
import type { SourcePosition } from '../../schema/debezium/changes.ts';
import type { TableStore } from '../../store/table-store.ts';

// No key in UTF-8 starts with these bytes.
/** A record's key leads to its row's key, because a tombstone has no row. */
const ALIAS = 0xff;
/** A row's key leads to the position of its last change. */
const POSITION = 0xfe;
/** The position of the latest truncate. */
const TRUNCATE = 0xfd;
/** A partition's number leads to its incomplete rows. */
const INCOMPLETE = 0xfc;

const NO_ROW = new Span();
/** LSNs start again in a restored or upgraded database. So they order only changes that are not this far apart. */
const CLOCK_DOUBT_MS = 10 * MINUTE_MS;

/** A row with a placeholder whose earlier value is not known. */
export interface IncompleteRow {
  /** The row's key, with one character for each byte. */
  readonly key: string;
  readonly field: string;
  readonly place: string;
}

/**
 * A truncate waits for the transactions that have changed its table, and blocks all others. So, unlike two changes to
 * rows, a change and a truncate commit in the order of their LSNs.
 */
function compareWithTruncate(change: SourcePosition, truncate: SourcePosition): number {
  const laterMs = change.timeMs - truncate.timeMs;
  const laterBytes = change.lsn - truncate.lsn;
  return Number.isNaN(laterBytes) || laterMs > CLOCK_DOUBT_MS ? laterMs : laterBytes;
}

export class ForeignTable {
  private readonly name = new ByteWriter();
  private readonly value = new ByteWriter();
  private lastTruncate: SourcePosition | undefined;

  constructor(private readonly store: TableStore) {
    this.lastTruncate = this.positionAt(this.nameOf(TRUNCATE, NO_ROW));
  }

  /** The result is empty if there is no such row, and is valid until the next call. */
  row(key: Span): Span {
    return this.store.newest(key).row;
  }

  /** Gives the key of the row that a record's key last stood for. It is empty if there is none. */
  aliased(recordKey: Span): Span {
    return this.row(this.nameOf(ALIAS, recordKey));
  }

  setAlias(recordKey: Span, key: Span): void {
    this.set(this.nameOf(ALIAS, recordKey), key);
  }

  put(key: Span, row: Span, position: SourcePosition | undefined): void {
    this.set(key, row);
    if (position) this.setPosition(this.nameOf(POSITION, key), position);
  }

  remove(key: Span): void {
    this.set(key, NO_ROW);
    this.set(this.nameOf(POSITION, key), NO_ROW);
  }

  /** A truncate lies in one partition, so the others may bring older changes after it. */
  isTruncated(position: SourcePosition | undefined): boolean {
    return (
      position !== undefined && this.lastTruncate !== undefined && compareWithTruncate(position, this.lastTruncate) < 0
    );
  }

  /** Removes the rows that were written before the truncate. Other partitions may have brought later ones already. */
  async truncate(position: SourcePosition): Promise<void> {
    if (this.isTruncated(position)) return;
    this.lastTruncate = position;
    this.setPosition(this.nameOf(TRUNCATE, NO_ROW), position);
    const isEarlier = (key: Span): boolean => {
      const written = this.positionAt(this.nameOf(POSITION, key));
      return written === undefined || compareWithTruncate(written, position) <= 0;
    };
    await this.store.removeWhere((name, value) => {
      const kind = name.buffer[name.start];
      if (kind === TRUNCATE || kind === INCOMPLETE) return false;
      if (kind === ALIAS) return isEarlier(value);
      return isEarlier(kind === POSITION ? Span.of(name.view().subarray(1)) : name);
    });
  }

  /** Leaves out the rows that a truncate has removed. */
  incompleteRows(partition: number): IncompleteRow[] {
    const stored = this.row(this.name.clear().byte(INCOMPLETE).int32(partition));
    const rows: IncompleteRow[] = stored.length > 0 ? JSON.parse(stored.text()) : [];
    const hasPosition = ({ key }: IncompleteRow): boolean =>
      this.row(this.name.clear().byte(POSITION).latin1(key)).length > 0;
    return this.lastTruncate ? rows.filter(hasPosition) : rows;
  }

  setIncompleteRows(partition: number, rows: readonly IncompleteRow[]): void {
    this.set(
      this.name.clear().byte(INCOMPLETE).int32(partition),
      rows.length > 0 ? Span.of(JSON.stringify(rows)) : NO_ROW,
    );
  }

  private nameOf(kind: number, key: Span): Span {
    return this.name.clear().byte(kind).span(key);
  }

  /** The table keeps no history, so a change needs no time. */
  private set(name: Span, value: Span): void {
    this.store.change(name, 0, value);
  }

  private positionAt(name: Span): SourcePosition | undefined {
    const { buffer, start, length } = this.row(name);
    return length > 0 ? { lsn: buffer.readDoubleBE(start), timeMs: buffer.readDoubleBE(start + 8) } : undefined;
  }

  private setPosition(name: Span, { lsn, timeMs }: SourcePosition): void {
    const { value } = this;
    value.clear().reserve(16);
    value.buffer.writeDoubleBE(lsn, 0);
    value.buffer.writeDoubleBE(timeMs, 8);
    this.set(name, value);
  }
}

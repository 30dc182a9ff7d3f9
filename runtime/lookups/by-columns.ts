// A table that is looked up by other columns than its key, or by its folded key. A value can pass from one row to
// another, and their changes come from different partitions in any order. So each pair of a value and a row has its own
// versions, and each value a list of the rows that have had it.
import { ByteWriter, Span } from '../../base/bytes.ts';
import { EvertError } from '../../base/errors.ts';
import { murmur2 } from '../../log/partitioner.ts';
import type { RecordCursor } from '../../log/record-cursor.ts';
import type { TableStore } from '../../store/table-store.ts';
import type { Version } from '../../store/version.ts';

export type RowSink = Pick<TableStore, 'change' | 'newest' | 'prefetch'>;

// No key in UTF-8 has these bytes.
const VALUE_OF_ROW = 0xff;
const HOLDERS_OF_VALUE = 0xfe;
const PAIR = 0xfd;
const HOLDERS_MAX = 1000;
/** These rank before any time at which a row will get the value. */
const HAS_VALUE = -2;
const HAS_LOST_VALUE = -1;
const NO_ROW = new Span();

function pairKey(out: ByteWriter, value: Span, key: string): Span {
  return out.clear().span(value).byte(PAIR).latin1(key);
}

/** The keys of the rows that have had a value, with one character for each byte. */
function holdersIn({ row }: Version): string[] {
  return row.length === 0 ? [] : row.text('latin1').split('\xff').slice(1);
}

export class ByColumnsWriter {
  private readonly name = new ByteWriter();
  private readonly before = new ByteWriter();

  constructor(
    private readonly store: RowSink,
    private readonly records: RecordCursor,
  ) {}

  /** `value` is null when the row is deleted, or one of its `by` columns is null. */
  change(key: Span, timeMs: number, value: Span | null, row: Span): void {
    const { store, name, before } = this;
    const keyText = key.text('latin1');
    // The value is stored with a byte in front, since an empty text is a value too.
    before.clear().span(store.newest(name.clear().byte(VALUE_OF_ROW).span(key)).row);
    const old = before.length > 0 ? new Span().point(before.buffer, 1, before.end) : null;
    if (!(old && value?.equals(old))) {
      store.change(name, timeMs, value ? new ByteWriter(value.length + 1).byte(0).span(value) : NO_ROW);
      if (old) store.change(pairKey(name, old, keyText), timeMs, NO_ROW);
      if (value) this.addHolder(value, keyText);
    }
    if (value) store.change(pairKey(name, value, keyText), timeMs, row);
  }

  private addHolder(value: Span, key: string): void {
    const { store, name } = this;
    const isKept = (other: string): boolean => other !== key && store.newest(pairKey(name, value, other)).exists;
    const holders = [...holdersIn(store.newest(name.clear().byte(HOLDERS_OF_VALUE).span(value))).filter(isKept), key];
    if (holders.length > HOLDERS_MAX) {
      const problem = `more than ${HOLDERS_MAX} rows have had the value of the row at ${this.records.place()}`;
      throw new EvertError('BAD_RECORD', problem, 'Look the table up by columns that are unique.');
    }
    // The list is written at time 0, so that the store keeps no older versions of it.
    store.change(
      name.clear().byte(HOLDERS_OF_VALUE).span(value),
      0,
      new ByteWriter().latin1(`\xff${holders.join('\xff')}`),
    );
  }
}

/** What a lookup reads. Under a record's own key there is one row at most, so a store needs only `find`. */
export interface Rows extends Pick<TableStore, 'find'> {
  /** Whether several rows had the value that `find` was last asked for. */
  readonly isAmbiguous?: boolean;
  /** Gives the earliest time after this one at which a row gains or loses the value, or else Infinity. */
  nextChangeMs?(value: Span, timeMs: number): number;
}

/** For whole numbers that are not negative, this is the order of their values. */
const shortestFirst = (a: string, b: string): number => a.length - b.length || (a < b ? -1 : 1);

export class ByColumns implements Rows {
  isAmbiguous = false;
  private readonly name = new ByteWriter();

  constructor(private readonly store: Pick<TableStore, 'find'>) {}

  /**
   * Prefers the row that had the value at that time, then one that had lost it, and then the first to get it later.
   * The rows' keys break a tie, because the order in which their changes arrive differs from one replay to the next.
   */
  find(value: Span, _hash: number, timeMs: number): Version {
    const holders = this.holdersOf(value, timeMs);
    this.isAmbiguous = false;
    if (holders.length === 1) return this.versionOf(value, holders[0]!, timeMs);
    let best = '';
    let bestRank = Infinity;
    for (const holder of holders.sort(shortestFirst)) {
      const { fromMs, row } = this.versionOf(value, holder, timeMs);
      const rank = timeMs < fromMs ? fromMs : row.length > 0 ? HAS_VALUE : HAS_LOST_VALUE;
      if (rank < bestRank) {
        best = holder;
        bestRank = rank;
        this.isAmbiguous = false;
      } else if (rank === bestRank && row.length > 0) this.isAmbiguous = true;
    }
    return this.versionOf(value, best, timeMs);
  }

  nextChangeMs(value: Span, timeMs: number): number {
    const times = this.holdersOf(value, timeMs).map((holder) => {
      const { fromMs, untilMs } = this.versionOf(value, holder, timeMs);
      return timeMs < fromMs ? fromMs : untilMs;
    });
    return Math.min(...times);
  }

  private holdersOf(value: Span, timeMs: number): string[] {
    const key = this.name.clear().byte(HOLDERS_OF_VALUE).span(value);
    return holdersIn(this.store.find(key, murmur2(key), timeMs));
  }

  private versionOf(value: Span, holder: string, timeMs: number): Version {
    const key = pairKey(this.name, value, holder);
    return this.store.find(key, murmur2(key), timeMs);
  }
}

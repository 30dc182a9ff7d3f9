// A table that is looked up by a unique column. A value can pass from one row to another, and their changes come
// from different partitions in any order. So each pair of a value and a row has its own versions, and each value a list
// of the rows that have had it.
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

export class ByColumns {
  private readonly name = new ByteWriter();

  constructor(private readonly store: Pick<TableStore, 'find'>) {}

  /** Prefers the row that had the value at that time, then one that had lost it, and then the first to get it later. */
  find(value: Span, _hash: number, timeMs: number): Version {
    const find = (key: Span): Version => this.store.find(key, murmur2(key), timeMs);
    const holders = holdersIn(find(this.name.clear().byte(HOLDERS_OF_VALUE).span(value)));
    let best = '';
    let bestRank = Infinity;
    for (const holder of holders) {
      const version = find(pairKey(this.name, value, holder));
      if (timeMs >= version.fromMs && version.row.length > 0) return version;
      const rank = timeMs >= version.fromMs ? 0 : version.fromMs;
      if (rank < bestRank) {
        best = holder;
        bestRank = rank;
      }
    }
    return find(pairKey(this.name, value, best));
  }
}

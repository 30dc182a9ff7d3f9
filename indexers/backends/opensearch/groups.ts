// Computes a query's groups exactly. The engine's distinct counts are estimates, its sums and extremes are doubles, and
// its calendar is not Postgres's. So it is asked only for counts by fixed slots of time, and where need be by single
// values, and these are added up here.

import { EvertError } from '../../../base/errors.ts';
import { formatCount } from '../../../base/format.ts';
import { Decimal } from '../../../schema/decimal.ts';
import { bucketStarts } from '../../../sql/date-trunc.ts';
import { parseNumeric } from '../../../sql/types/numbers.ts';
import type { FilterValue, IndexField } from '../backend.ts';
import { slotMsOf } from '../calendar.ts';
import { sumOrAverage } from '../groups.ts';
import { RESULT_SIZE_MAX, sizeGuard } from '../result-size.ts';
import { fieldAt, type Group, type Grouping, type Key, type Measure } from '../selection.ts';
import { type Comparer, comparerOf, compareValues, hasKey, storedValue } from '../typed-values.ts';
import type { Body } from './client.ts';
import { spelledAt } from './mapping.ts';

/** Engines allow 65,535 buckets in one answer. */
const BUCKETS_PER_PAGE = 20_000;
const BUCKETS_MAX = 1_000_000;

/** Puts quotes round the long numbers among an answer's keys, whose last digits JSON.parse would lose. */
export const withLongKeysAsText = (json: string): string => json.replace(/([{,]"k\d+":)(-?\d{16,})(?=[,}])/g, '$1"$2"');

/** Sends these aggregations, and gives the answer. */
export type Aggregate = (aggs: object) => Promise<Body>;

/** Text and booleans have no sum, and are returned as they are. */
function multiply({ type }: IndexField, value: FilterValue, count: number): FilterValue | Decimal {
  if (type === 'decimal') return parseNumeric(value as string)!.times(new Decimal(BigInt(count)));
  if (typeof value === 'bigint') return value * BigInt(count);
  return typeof value === 'number' ? value * count : value;
}

/** The running totals of one field in one group. */
class Tally {
  count = 0;
  sum: bigint | number | Decimal = 0;
  min: FilterValue | null = null;
  max: FilterValue | null = null;
  values: Set<FilterValue> | undefined;

  constructor(
    private readonly field: IndexField,
    private readonly compare: Comparer,
  ) {}

  add(count: number, sum: FilterValue | Decimal, min: FilterValue, max: FilterValue): void {
    this.count += count;
    if (this.sum instanceof Decimal) this.sum = this.sum.plus(sum as Decimal);
    else if (sum instanceof Decimal) this.sum = sum;
    else if (typeof sum === 'bigint') this.sum = BigInt(this.sum) + sum;
    else if (typeof sum === 'number') this.sum = Number(this.sum) + sum;
    if (this.min === null || this.compare(min, this.min) < 0) this.min = min;
    if (this.max === null || this.compare(max, this.max) > 0) this.max = max;
  }

  addValue(value: FilterValue, count: number): void {
    this.add(count, multiply(this.field, value, count), value, value);
    this.values ??= new Set();
    this.values.add(storedValue(this.field, value));
  }
}

/** Equal values are told apart by their spellings, so that an extreme does not depend on the order of the buckets. */
function totalOrderOf(field: IndexField): Comparer {
  const compare = comparerOf(field);
  return (a, b) => compare(a, b) || compareValues(a, b);
}

interface Gathered {
  /** Of the spellings that a key has in the group, this holds the least. */
  readonly keys: (FilterValue | null)[];
  rows: number;
  readonly tallies: Tally[];
}

const isLong = ({ type, isWhole }: IndexField): boolean => type === 'time' || isWhole === true;
const isNumeric = ({ type }: IndexField): boolean => type === 'time' || type === 'number';

export class EngineGroups {
  private readonly groups = new Map<string, Gathered>();
  /** The fields that are measured. */
  private readonly measured: readonly number[];
  private readonly comparers: readonly Comparer[];
  private readonly starts: readonly (((ms: number) => number) | undefined)[];
  /** The measured fields that are read value by value, because the engine's summary of them would not be exact. */
  private readonly byValue = new Set<number>();

  constructor(
    private readonly fields: readonly IndexField[],
    private readonly grouping: Grouping,
  ) {
    const { keys, measures } = grouping;
    this.measured = [...new Set(measures.flatMap(({ field }) => field ?? []))];
    this.comparers = this.measured.map((field) => totalOrderOf(fieldAt(fields, field)));
    this.starts = keys.map(({ bucket }) => bucket && bucketStarts(bucket.unit, bucket.timeZone, 'last'));
    for (const { name, field } of measures)
      if (name === 'distinct' || (name !== 'rows' && name !== 'count' && !isNumeric(fieldAt(fields, field))))
        this.byValue.add(field);
  }

  async read(aggregate: Aggregate): Promise<Group[]> {
    // A pass may find longs too large for a double. Their field joins `byValue`, and the pass is made again.
    let byValue: number[];
    do {
      byValue = [...this.byValue];
      this.groups.clear();
      await this.gather(aggregate, byValue);
    } while (byValue.length < this.byValue.size);
    return Array.from(this.groups.values(), (group) => [
      ...group.keys,
      ...this.grouping.measures.map((measure) => this.measureOf(group, measure)),
    ]);
  }

  /** It stops early on finding one more field that must be read by value. */
  private async gather(aggregate: Aggregate, byValue: readonly number[]): Promise<void> {
    const { keys } = this.grouping;
    const size = Math.floor(BUCKETS_PER_PAGE / (1 + byValue.length));
    const summed = this.measured.filter((field) => !byValue.includes(field));
    const summaries = Object.fromEntries(summed.map((field) => [`f${field}`, this.summaryOf(field)]));
    const pageOf = (by: readonly Key[], after?: object) => ({
      composite: { size, sources: by.map((key, at) => ({ [`k${at}`]: this.sourceOf(key) })), after },
    });
    const requestOf = (field: number | undefined, after?: object): object => {
      if (field !== undefined) return pageOf([...keys, { field }], after);
      return { ...(keys.length > 0 ? pageOf(keys, after) : { filter: { match_all: {} } }), aggs: summaries };
    };
    // The aggregations go in one request, so they see the same documents as long as each fits in one page.
    let open = [undefined, ...byValue].map((field) => ({ field, request: requestOf(field) }));
    const guard = sizeGuard(2 * RESULT_SIZE_MAX);
    let total = 0;
    while (open.length > 0 && byValue.length === this.byValue.size) {
      const answers = await aggregate(Object.fromEntries(open.map(({ request }, at) => [`a${at}`, request])));
      open = open.flatMap(({ field }, at) => {
        const { buckets = [answers[`a${at}`]], after_key: after } = answers[`a${at}`];
        for (const bucket of buckets) {
          guard(bucket.key);
          this.addBucket(bucket, field, summed);
        }
        total += buckets.length;
        return buckets.length < size ? [] : { field, request: requestOf(field, after) };
      });
      if (total > BUCKETS_MAX)
        throw new EvertError(
          'BAD_USAGE',
          `the query needs more than ${formatCount(BUCKETS_MAX)} groups or distinct values`,
          'Narrow it with WHERE.',
        );
    }
  }

  private summaryOf(field: number): object {
    return {
      [isNumeric(fieldAt(this.fields, field)) ? 'stats' : 'value_count']: { field: spelledAt(this.fields, field) },
    };
  }

  private sourceOf({ field, bucket }: Key): object {
    if (!bucket) return { terms: { field: spelledAt(this.fields, field), missing_bucket: true } };
    const slot = `${slotMsOf(bucket.unit, bucket.timeZone)}ms`;
    return { date_histogram: { field: this.fields[field]!.path, fixed_interval: slot, missing_bucket: true } };
  }

  private valueOf(field: number, key: FilterValue | null): FilterValue | null {
    return key !== null && isLong(fieldAt(this.fields, field)) ? BigInt(key) : key;
  }

  private addBucket(bucket: Body, field: number | undefined, summed: readonly number[]): void {
    const keys = this.grouping.keys.map(({ field }, at) => {
      const key = bucket.key[`k${at}`];
      const startOf = this.starts[at];
      return startOf && key !== null ? BigInt(startOf(key)) * 1000n : this.valueOf(field, key);
    });
    const group = this.groupOf(keys);
    if (field === undefined) {
      group.rows += bucket.doc_count;
      for (const one of summed) this.addSummary(this.tallyOf(group, one), one, bucket[`f${one}`]);
      return;
    }
    const value = this.valueOf(field, bucket.key[`k${keys.length}`]);
    if (value !== null) this.tallyOf(group, field).addValue(value, bucket.doc_count);
  }

  /** The engine groups by spellings, and those of equal values are merged here. */
  private groupOf(keys: Gathered['keys']): Gathered {
    const types = this.grouping.keys.map(({ field }) => fieldAt(this.fields, field));
    const name = JSON.stringify(keys.map((key, at) => (key === null ? null : String(storedValue(types[at]!, key)))));
    if (!this.groups.has(name)) {
      const tallies = this.measured.map((field, at) => new Tally(fieldAt(this.fields, field), this.comparers[at]!));
      this.groups.set(name, { keys, rows: 0, tallies });
    }
    const group = this.groups.get(name)!;
    for (const [at, key] of keys.entries())
      if (key !== null && hasKey(types[at]!) && compareValues(key, group.keys[at]!) < 0) group.keys[at] = key;
    return group;
  }

  private addSummary(tally: Tally, field: number, { value, count, sum, min, max }: Body): void {
    const names = this.grouping.measures.flatMap((measure) => (measure.field === field ? measure.name : []));
    const isAdded = names.includes('sum') || names.includes('avg');
    if (!count || names.every((name) => name === 'count')) tally.count += count ?? value;
    else if (!isLong(fieldAt(this.fields, field))) tally.add(count, Number(sum), min, max);
    else if (Math.max(-min, max) * (isAdded ? count : 1) > Number.MAX_SAFE_INTEGER) this.byValue.add(field);
    else tally.add(count, BigInt(sum), BigInt(min), BigInt(max));
  }

  private tallyOf({ tallies }: Gathered, field: number): Tally {
    return tallies[this.measured.indexOf(field)]!;
  }

  private measureOf(group: Gathered, { name, field }: Measure): FilterValue | null {
    if (name === 'rows') return BigInt(group.rows);
    const tally = this.tallyOf(group, field);
    if (name === 'sum' || name === 'avg') return sumOrAverage(name, tally.sum, tally.count);
    if (name === 'min' || name === 'max') return tally[name];
    return BigInt(name === 'count' ? tally.count : (tally.values?.size ?? 0));
  }
}

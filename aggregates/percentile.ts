// An approximate percentile. It counts each value, and drops one more low bit of all values whenever there are too
// many different ones. The result does not depend on the order of the values.
import { ByteWriter, Span } from '../base/bytes.ts';
import { NULL_BRANCH, PRESENT } from '../sql/columns.ts';
import { TO_AVRO } from '../sql/values.ts';
import type { Accumulator } from './accumulator.ts';

const VALUES_MAX = 2048;
const FRACTION_BITS = 52;
const [, writeDouble] = TO_AVRO['double precision']!;
const saving = new ByteWriter();
const view = new DataView(new ArrayBuffer(8));

/** `dropped` counts the low bits that are gone. `values` holds each value as a double, and its count as a varint. */
type Saved = { readonly dropped: number; readonly values: string };

/** The middle of the values that share all but their last `dropped` bits. Zero and the infinities stay as they are. */
function coarse(value: number, dropped: number): number {
  if (dropped === 0 || value === 0 || !Number.isFinite(value)) return value;
  view.setFloat64(0, value);
  const last = BigInt(dropped - 1);
  view.setBigUint64(0, ((view.getBigUint64(0) >> last) | 1n) << last);
  return view.getFloat64(0);
}

/** As in Postgres, NaN is above all else. */
function ascending(a: number, b: number): number {
  return Number(Number.isNaN(a)) - Number(Number.isNaN(b)) || a - b;
}

export class Percentile implements Accumulator {
  private counts = new Map<number, number>();
  private dropped = 0;

  constructor(private readonly fraction: number) {}

  add(value: unknown): void {
    this.count(value as number, 1, 0);
  }

  merge({ dropped, values }: Saved): void {
    if (dropped > this.dropped) this.coarsen(dropped);
    for (const rest = Span.of(Buffer.from(values, 'base64')); rest.length > 0; ) {
      const value = rest.buffer.readDoubleLE(rest.start);
      rest.start += 8;
      this.count(value, rest.takeVarint(), dropped);
    }
  }

  save(): Saved {
    saving.clear();
    for (const [value, count] of this.counts) {
      writeDouble(value, saving);
      saving.varint(count);
    }
    return { dropped: this.dropped, values: saving.text('base64') };
  }

  /** The first value that has the fraction of them at or below it, as `percentile_disc` has it. */
  write(out: ByteWriter): void {
    let total = 0;
    for (const count of this.counts.values()) total += count;
    let left = Math.ceil(this.fraction * total);
    const value = [...this.counts.keys()].sort(ascending).find((one) => {
      left -= this.counts.get(one)!;
      return left <= 0;
    });
    if (value === undefined) out.byte(NULL_BRANCH);
    else writeDouble(value, out.byte(PRESENT));
  }

  private count(value: number, times: number, dropped: number): void {
    const bucket = dropped === this.dropped ? value : coarse(value, this.dropped);
    this.counts.set(bucket, (this.counts.get(bucket) ?? 0) + times);
    // With all bits of the fraction gone, there is one value for each sign and exponent, which is a bound too.
    while (this.counts.size > VALUES_MAX && this.dropped < FRACTION_BITS) this.coarsen(this.dropped + 1);
  }

  private coarsen(dropped: number): void {
    const counts = new Map<number, number>();
    for (const [value, count] of this.counts) {
      const bucket = coarse(value, dropped);
      counts.set(bucket, (counts.get(bucket) ?? 0) + count);
    }
    this.counts = counts;
    this.dropped = dropped;
  }
}

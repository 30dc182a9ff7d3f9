// The exact aggregate functions, whose state is a few values. Each gives what Postgres gives.
import type { ByteWriter } from '../base/bytes.ts';
import { findHeader, HEADER } from '../log/headers.ts';
import type { Event } from '../runtime/operators/operator.ts';
import { Decimal } from '../schema/decimal.ts';
import { NULL_BRANCH, PRESENT } from '../sql/columns.ts';
import type { Accumulator, Present } from './accumulator.ts';
import { savedText, type ValueForm } from './value-form.ts';

const ID_LENGTH_MAX = 512;

function writeNullable(form: ValueForm, value: Present | undefined, out: ByteWriter): void {
  if (value === undefined) out.byte(NULL_BRANCH);
  else form.write(value, out.byte(PRESENT));
}

export class Count implements Accumulator {
  private count = 0;

  add(): void {
    this.count++;
  }

  merge(saved: number): void {
    this.count += saved;
  }

  save(): number {
    return this.count;
  }

  write(out: ByteWriter): void {
    out.varint(this.count);
  }
}

function plus(a: Present, b: Present): Present {
  return a instanceof Decimal ? a.plus(b as Decimal) : (a as number) + (b as number);
}

function mean(sum: Present, count: number): Present {
  if (typeof sum === 'number') return sum / count;
  return (sum instanceof Decimal ? sum : new Decimal(sum as bigint)).over(new Decimal(BigInt(count)));
}

/** A sum, or an average. */
export class Total implements Accumulator {
  private sum: Present | undefined;
  private count = 0;

  constructor(
    private readonly operand: ValueForm,
    private readonly result: ValueForm,
    private readonly isAverage: boolean,
  ) {}

  add(value: Present): void {
    this.sum = this.sum === undefined ? value : plus(this.sum, value);
    this.count++;
  }

  wouldOverflow(value: Present): boolean {
    const { sum } = this;
    return Number.isFinite(sum) && Number.isFinite(value) && !Number.isFinite((sum as number) + (value as number));
  }

  merge(saved: [sum: string, count: number] | null): void {
    if (!saved) return;
    this.add(this.operand.parse(saved[0]));
    this.count += saved[1] - 1;
  }

  save(): [string, number] | null {
    return this.sum === undefined ? null : [savedText(this.sum), this.count];
  }

  write(out: ByteWriter): void {
    const { sum } = this;
    writeNullable(this.result, sum !== undefined && this.isAverage ? mean(sum, this.count) : sum, out);
  }
}

/** Chooses among the spellings of one value, so that the order of arrival does not. */
export function isPreferredSpelling(text: string, other: string): boolean {
  return text.length === other.length ? text < other : text.length < other.length;
}

/** Keeps the greatest value, or the least if `sign` is -1. */
export class Extreme implements Accumulator {
  private best: Present | undefined;

  constructor(
    private readonly form: ValueForm,
    private readonly sign: 1 | -1,
  ) {}

  add(value: Present): void {
    const { best } = this;
    const lead = best === undefined ? 1 : this.form.compare(value, best) * this.sign;
    if (lead > 0 || (lead === 0 && isPreferredSpelling(savedText(value), savedText(best!)))) this.best = value;
  }

  merge(saved: string | null): void {
    if (saved !== null) this.add(this.form.parse(saved));
  }

  save(): string | null {
    return this.best === undefined ? null : savedText(this.best);
  }

  write(out: ByteWriter): void {
    writeNullable(this.form, this.best, out);
  }
}

/** The value of the latest event. Within a millisecond the id decides, so that the order of arrival does not. */
export class Last implements Accumulator {
  private latest: { readonly value: Present; readonly timeMs: number; readonly id: string } | undefined;

  constructor(private readonly form: ValueForm) {}

  add(value: Present, { timeMs, headers }: Event): void {
    if (timeMs >= (this.latest?.timeMs ?? 0))
      this.offer(value, timeMs, findHeader(headers, HEADER.id)?.text().slice(0, ID_LENGTH_MAX) ?? '');
  }

  merge(saved: [value: string, timeMs: number, id: string] | null): void {
    if (saved) this.offer(this.form.parse(saved[0]), saved[1], saved[2]);
  }

  save(): [string, number, string] | null {
    return this.latest ? [savedText(this.latest.value), this.latest.timeMs, this.latest.id] : null;
  }

  write(out: ByteWriter): void {
    writeNullable(this.form, this.latest?.value, out);
  }

  private offer(value: Present, timeMs: number, id: string): void {
    const { latest } = this;
    const isLatest = !latest || timeMs > latest.timeMs || (timeMs === latest.timeMs && isAtLeast(id, latest.id));
    if (isLatest) this.latest = { value, timeMs, id };
  }
}

/** The longer id is the greater, as it is for numbers and offsets. */
function isAtLeast(id: string, other: string): boolean {
  return id.length === other.length ? id >= other : id.length > other.length;
}

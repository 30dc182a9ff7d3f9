// Counts distinct values: by their hashes while they are few, and then by HyperLogLog. The order makes no difference.
import { hash } from 'node:crypto';
import type { ByteWriter } from '../base/bytes.ts';
import type { Accumulator } from './accumulator.ts';

const EXACT_MAX = 1000;
const REGISTERS = 2 ** 13;
const HASH_BYTES = 6;
const RANK_BITS = 8 * HASH_BYTES - Math.log2(REGISTERS);

type Saved = { readonly hashes: string } | { readonly registers: string };

/** The share of empty registers, corrected as in Ertl, "New cardinality estimation algorithms for HyperLogLog". */
function sigma(share: number): number {
  let [sum, power] = [share, share];
  for (let [weight, last] = [1, -1]; sum !== last; weight *= 2) {
    power *= power;
    [last, sum] = [sum, sum + power * weight];
  }
  return sum;
}

export class Distinct implements Accumulator {
  private readonly hashes = new Set<number>();
  private registers: Buffer | undefined;

  /** `textOf` gives equal values the same text. */
  constructor(private readonly textOf: (value: never) => string) {}

  add(value: unknown): void {
    this.addHash(Number.parseInt(hash('sha256', this.textOf(value as never)).slice(0, 2 * HASH_BYTES), 16));
  }

  merge(saved: Saved): void {
    if ('hashes' in saved) {
      const bytes = Buffer.from(saved.hashes, 'base64');
      for (let at = 0; at < bytes.length; at += HASH_BYTES) this.addHash(bytes.readUIntBE(at, HASH_BYTES));
      return;
    }
    const [own, theirs] = [this.spill(), Buffer.from(saved.registers, 'base64')];
    for (let at = 0; at < REGISTERS; at++) own[at] = Math.max(own[at]!, theirs[at]!);
  }

  save(): Saved {
    if (this.registers) return { registers: this.registers.toString('base64') };
    const bytes = Buffer.allocUnsafe(this.hashes.size * HASH_BYTES);
    let at = 0;
    for (const one of this.hashes) at = bytes.writeUIntBE(one, at, HASH_BYTES);
    return { hashes: bytes.toString('base64') };
  }

  write(out: ByteWriter): void {
    out.varint(this.registers ? this.estimate(this.registers) : this.hashes.size);
  }

  private addHash(one: number): void {
    if (!this.registers && (this.hashes.size < EXACT_MAX || this.hashes.has(one))) return void this.hashes.add(one);
    const [registers, at, rest] = [this.spill(), one % REGISTERS, Math.floor(one / REGISTERS)];
    const rank = rest === 0 ? RANK_BITS + 1 : RANK_BITS - Math.floor(Math.log2(rest));
    registers[at] = Math.max(registers[at]!, rank);
  }

  private spill(): Buffer {
    if (this.registers) return this.registers;
    this.registers = Buffer.alloc(REGISTERS);
    for (const one of this.hashes) this.addHash(one);
    this.hashes.clear();
    return this.registers;
  }

  private estimate(registers: Buffer): number {
    let [empty, sum] = [0, 0];
    for (const rank of registers) {
      if (rank === 0) empty++;
      else sum += 2 ** -rank;
    }
    const estimate = REGISTERS ** 2 / (2 * Math.LN2) / (sum + REGISTERS * sigma(empty / REGISTERS));
    return Math.max(EXACT_MAX + 1, Math.round(estimate));
  }
}

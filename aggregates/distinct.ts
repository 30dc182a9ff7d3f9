// Counts distinct values: by their hashes while they are few, and then by HyperLogLog. The result does not
// depend on the order of the values.
import { hash } from 'node:crypto';
import type { ByteWriter } from '../base/bytes.ts';
import type { Accumulator } from './accumulator.ts';

const EXACT_MAX = 1000;
const REGISTERS = 2 ** 13;
const HASH_BYTES = 6;
const RANK_BITS = 8 * HASH_BYTES - Math.log2(REGISTERS);

type Saved = { readonly hashes: string } | { readonly registers: string };

/**
 * Corrects for the fraction of registers that are empty, as in Ertl, "New cardinality estimation algorithms for
 * HyperLogLog".
 */
function sigma(emptyFraction: number): number {
  let sum = emptyFraction;
  let power = emptyFraction;
  let lastSum = -1;
  for (let weight = 1; sum !== lastSum; weight *= 2) {
    power *= power;
    lastSum = sum;
    sum += power * weight;
  }
  return sum;
}

export class Distinct implements Accumulator {
  private readonly hashes = new Set<number>();
  private registers: Buffer | undefined;

  /** Equal values must come as the same text. */
  add(value: unknown): void {
    this.addHash(Number.parseInt(hash('sha256', String(value)).slice(0, 2 * HASH_BYTES), 16));
  }

  merge(saved: Saved): void {
    if ('hashes' in saved) {
      const bytes = Buffer.from(saved.hashes, 'base64');
      for (let at = 0; at < bytes.length; at += HASH_BYTES) this.addHash(bytes.readUIntBE(at, HASH_BYTES));
      return;
    }
    const own = this.toRegisters();
    const theirs = Buffer.from(saved.registers, 'base64');
    for (let at = 0; at < REGISTERS; at++) own[at] = Math.max(own[at]!, theirs[at]!);
  }

  save(): Saved {
    if (this.registers) return { registers: this.registers.toString('base64') };
    const bytes = Buffer.allocUnsafe(this.hashes.size * HASH_BYTES);
    let at = 0;
    for (const valueHash of this.hashes) at = bytes.writeUIntBE(valueHash, at, HASH_BYTES);
    return { hashes: bytes.toString('base64') };
  }

  write(out: ByteWriter): void {
    out.varint(this.registers ? this.estimate(this.registers) : this.hashes.size);
  }

  private addHash(valueHash: number): void {
    if (!this.registers && (this.hashes.size < EXACT_MAX || this.hashes.has(valueHash))) {
      this.hashes.add(valueHash);
      return;
    }
    const registers = this.toRegisters();
    const at = valueHash % REGISTERS;
    const rest = Math.floor(valueHash / REGISTERS);
    const rank = rest === 0 ? RANK_BITS + 1 : RANK_BITS - Math.floor(Math.log2(rest));
    registers[at] = Math.max(registers[at]!, rank);
  }

  /** Switches from exact hashes to HyperLogLog, unless that has happened, and gives the registers. */
  private toRegisters(): Buffer {
    if (this.registers) return this.registers;
    this.registers = Buffer.alloc(REGISTERS);
    for (const valueHash of this.hashes) this.addHash(valueHash);
    this.hashes.clear();
    return this.registers;
  }

  private estimate(registers: Buffer): number {
    let empty = 0;
    let sum = 0;
    for (const rank of registers) {
      if (rank === 0) empty++;
      else sum += 2 ** -rank;
    }
    const estimate = REGISTERS ** 2 / (2 * Math.LN2) / (sum + REGISTERS * sigma(empty / REGISTERS));
    return Math.max(EXACT_MAX + 1, Math.round(estimate));
  }
}

// The most frequent values. When there are too many, the rarer half is forgotten, as in lossy counting.
import type { ByteWriter } from '../base/bytes.ts';
import type { Accumulator, Present } from './accumulator.ts';
import { savedBytes, type ValueForm } from './value-form.ts';

const VALUES_MAX = 2000;
const BYTES_MAX = 2 ** 20;

/** `missed` is the most times that the value can have come, and been forgotten, before its count began. */
type Entry = [text: string, count: number, missed: number];
type Saved = { readonly forgotten: number; readonly entries: Entry[] };

const upperBoundOf = ([, count, missed]: Entry): number => count + missed;

export class Top implements Accumulator {
  private entries = new Map<string, Entry>();
  /** No value without an entry has come more often than this. */
  private forgotten = 0;
  private textBytes = 0;

  constructor(
    private readonly form: ValueForm,
    private readonly limit: number,
  ) {}

  add(value: Present): void {
    this.entryOf(this.form.textOf(value))[1]++;
    this.trim();
  }

  merge({ forgotten, entries }: Saved): void {
    for (const entry of this.entries.values()) entry[2] += forgotten;
    for (const [text, count, missed] of entries) {
      const isNew = !this.entries.has(text);
      const entry = this.entryOf(text);
      entry[1] += count;
      entry[2] += isNew ? missed : missed - forgotten;
    }
    this.forgotten += forgotten;
    this.trim();
  }

  save(): Saved {
    return { forgotten: this.forgotten, entries: [...this.entries.values()] };
  }

  write(out: ByteWriter): void {
    const { form, limit } = this;
    const byCount = [...this.entries.values()].sort((a, b) => b[1] - a[1]);
    const least = byCount[limit - 1]?.[1] ?? 0;
    const best = byCount
      .filter(([, count]) => count >= least)
      .map(([text, count, missed]) => ({ value: form.parse(text), count, missed }))
      .sort((a, b) => b.count - a.count || form.compare(a.value, b.value))
      .slice(0, limit);
    if (best.length > 0) out.varint(best.length);
    for (const { value, count, missed } of best) {
      form.write(value, out);
      out.varint(count).byte(Number(missed === 0));
    }
    out.varint(0);
  }

  private entryOf(text: string): Entry {
    const known = this.entries.get(text);
    if (known) return known;
    const entry: Entry = [text, 0, this.forgotten];
    this.entries.set(text, entry);
    this.textBytes += savedBytes(text);
    return entry;
  }

  private trim(): void {
    if (this.entries.size <= VALUES_MAX && this.textBytes <= BYTES_MAX) return;
    const ranked = [...this.entries.values()].sort((a, b) => upperBoundOf(b) - upperBoundOf(a));
    this.entries = new Map();
    this.textBytes = 0;
    for (const entry of ranked) {
      if (this.entries.size >= VALUES_MAX / 2 || this.textBytes >= BYTES_MAX / 2) break;
      this.entries.set(entry[0], entry);
      this.textBytes += savedBytes(entry[0]);
    }
    this.forgotten = Math.max(this.forgotten, upperBoundOf(ranked[this.entries.size]!));
  }
}

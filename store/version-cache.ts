// One version of each key, outside the JavaScript heap: a million rows as objects would keep the collector busy.
// Entries lie end to end in an arena, and an open-addressed table finds them.
import { ByteWriter, Span } from '../base/bytes.ts';
import type { Version } from './version.ts';

// An entry is four 32-bit words, two doubles, the key and the row, padded to a cell. Positions count cells.
const CELL_BYTES = 8;
const HASH = 0;
const KEY_AND_FLAGS = 1;
const ROW_LENGTH = 2;
const SEQUENCE = 3;
const FROM_CELL = 2;
const UNTIL_CELL = 3;
const HEADER_BYTES = 32;
/** The size of a line of the processor's cache. */
const WORDS_PER_LINE = 16;

const USED = 1;
const REPLACED = 2;
const FLAG_BITS = 2;
/** Position 0 marks an empty slot. */
const FIRST = 1;
const CAPACITY_BYTES_MAX = 2 ** 30;
/** A sweep keeps at most this much of the capacity, so that many puts share its cost. */
const KEPT_FRACTION = 0.75;

export class VersionCache {
  private readonly capacityBytes: number;
  private readonly arena = new ByteWriter(0);
  private words: Int32Array = new Int32Array(0);
  private doubles: Float64Array = new Float64Array(0);
  private slots = new Int32Array(256);
  private count = 0;
  private liveBytes = 0;

  constructor(
    capacityBytes: number,
    /** Whether every key of the store is here, so that a miss needs no read. */
    private isComplete: boolean,
  ) {
    this.capacityBytes = Math.min(capacityBytes, CAPACITY_BYTES_MAX);
    // Pages that are never touched take no memory.
    this.allocate(this.capacityBytes + 2 ** 16);
    this.arena.end = FIRST * CELL_BYTES;
  }

  /** Where the next entry will lie. */
  get end(): number {
    return this.arena.end / CELL_BYTES;
  }

  get isFull(): boolean {
    return this.arena.end + this.slots.byteLength > this.capacityBytes;
  }

  /**
   * Returns true if it has the key's version, or knows that there is none. `into.row` is valid until the next `trim`.
   */
  get(key: Span, hash: number, into: Version): boolean {
    const at = this.slots[this.slotOf(key, hash)]!;
    if (at === 0) {
      into.becomeAbsent();
      return this.isComplete;
    }
    this.words[at * 2 + KEY_AND_FLAGS]! |= USED;
    this.read(at, into);
    return true;
  }

  /**
   * Brings these keys' entries into the processor's cache, and overwrites `hashes`.
   * In a tight loop the reads wait for memory in parallel, whereas each lookup would wait for its own.
   */
  touch(hashes: Int32Array): void {
    const count = hashes.length;
    const { slots, words } = this;
    for (let index = 0; index < count; index++) hashes[index] = slots[firstSlot(hashes[index]!, slots.length)]! * 2;
    for (let index = 0; index < count; index++) {
      const word = hashes[index]!;
      hashes[index] = words[word]! ^ words[word + WORDS_PER_LINE]! ^ words[word + 1.5 * WORDS_PER_LINE]!;
    }
  }

  /** Never evicts, so that what was put can still be read while it is on its way to the disk. */
  put(key: Span, hash: number, { sequence, fromMs, untilMs, row }: Version): void {
    const { arena, end: at } = this;
    const sizeBytes = entryBytes(key.length, row.length);
    if (arena.end + sizeBytes > arena.buffer.length) this.allocate(2 * (arena.end + sizeBytes));
    if (this.count * 2 >= this.slots.length) this.index(this.slots.length * 2);
    const { words, doubles, slots } = this;
    const slot = this.slotOf(key, hash);
    const replaced = slots[slot]!;
    if (replaced === 0) this.count++;
    else {
      words[replaced * 2 + KEY_AND_FLAGS]! |= REPLACED;
      this.liveBytes -= this.sizeAt(replaced);
    }
    slots[slot] = at;
    words[at * 2 + HASH] = hash;
    words[at * 2 + KEY_AND_FLAGS] = key.length << FLAG_BITS;
    words[at * 2 + ROW_LENGTH] = row.length;
    words[at * 2 + SEQUENCE] = sequence;
    doubles[at + FROM_CELL] = fromMs;
    doubles[at + UNTIL_CELL] = untilMs;
    arena.end += HEADER_BYTES;
    arena.span(key).span(row);
    arena.end = at * CELL_BYTES + sizeBytes;
    this.liveBytes += sizeBytes;
  }

  /** Visits the entries from a position on that have not been replaced, and returns where it stopped. */
  visit(position: number, countMax: number, into: Version, visit: (key: Span) => void): number {
    const key = new Span();
    let at = position;
    for (let left = countMax; at < this.end && left > 0; at += this.sizeAt(at) / CELL_BYTES) {
      if (this.words[at * 2 + KEY_AND_FLAGS]! & REPLACED) continue;
      this.read(at, into);
      visit(key.point(this.arena.buffer, at * CELL_BYTES + HEADER_BYTES, into.row.start));
      left--;
    }
    return at;
  }

  /** Gets back within the capacity. The oldest entries go first, but those read since the last sweep go last. */
  trim(): void {
    if (!this.isFull) return;
    const keptBytes = Math.max(0, (this.capacityBytes - this.slots.byteLength) * KEPT_FRACTION);
    if (this.liveBytes > keptBytes) this.isComplete = false;
    this.sweep(keptBytes);
    if (this.liveBytes > keptBytes) this.sweep(keptBytes);
    this.index(this.slots.length);
  }

  private sweep(keptBytes: number): void {
    const { words, end } = this;
    let to = FIRST;
    let cells = 0;
    for (let at = FIRST; at < end; at += cells) {
      const flags = words[at * 2 + KEY_AND_FLAGS]!;
      cells = this.sizeAt(at) / CELL_BYTES;
      if (flags & REPLACED) continue;
      if (this.liveBytes > keptBytes && !(flags & USED)) {
        this.liveBytes -= cells * CELL_BYTES;
        this.count--;
        continue;
      }
      words[at * 2 + KEY_AND_FLAGS] = flags & ~USED;
      words.copyWithin(to * 2, at * 2, (at + cells) * 2);
      to += cells;
    }
    this.arena.end = to * CELL_BYTES;
  }

  private index(slotCount: number): void {
    const { words, end } = this;
    const slots = slotCount === this.slots.length ? this.slots.fill(0) : new Int32Array(slotCount);
    for (let at = FIRST; at < end; at += this.sizeAt(at) / CELL_BYTES) {
      if (words[at * 2 + KEY_AND_FLAGS]! & REPLACED) continue;
      let slot = firstSlot(words[at * 2 + HASH]!, slotCount);
      while (slots[slot] !== 0) slot = (slot + 1) & (slotCount - 1);
      slots[slot] = at;
    }
    this.slots = slots;
  }

  /** The slot that holds the key, or the empty one where it belongs. */
  private slotOf(key: Span, hash: number): number {
    const { slots, words } = this;
    for (let slot = firstSlot(hash, slots.length); ; slot = (slot + 1) & (slots.length - 1)) {
      const at = slots[slot]!;
      if (at === 0) return slot;
      if (words[at * 2 + HASH] !== hash || words[at * 2 + KEY_AND_FLAGS]! >> FLAG_BITS !== key.length) continue;
      if (key.equalsAt(this.arena.buffer, at * CELL_BYTES + HEADER_BYTES)) return slot;
    }
  }

  private read(at: number, into: Version): void {
    const { words, doubles } = this;
    const rowStart = at * CELL_BYTES + HEADER_BYTES + (words[at * 2 + KEY_AND_FLAGS]! >> FLAG_BITS);
    into.sequence = words[at * 2 + SEQUENCE]!;
    into.fromMs = doubles[at + FROM_CELL]!;
    into.untilMs = doubles[at + UNTIL_CELL]!;
    into.row.point(this.arena.buffer, rowStart, rowStart + words[at * 2 + ROW_LENGTH]!);
  }

  private sizeAt(at: number): number {
    return entryBytes(this.words[at * 2 + KEY_AND_FLAGS]! >> FLAG_BITS, this.words[at * 2 + ROW_LENGTH]!);
  }

  private allocate(sizeBytes: number): void {
    const buffer = Buffer.allocUnsafeSlow(sizeBytes - (sizeBytes % CELL_BYTES));
    this.arena.buffer.copy(buffer, 0, 0, this.arena.end);
    this.arena.buffer = buffer;
    this.words = new Int32Array(buffer.buffer);
    this.doubles = new Float64Array(buffer.buffer);
  }
}

function entryBytes(keyLength: number, rowLength: number): number {
  return (HEADER_BYTES + keyLength + rowLength + CELL_BYTES - 1) & -CELL_BYTES;
}

/** Uses the high bits, because the keys of one partition agree in the low bits of their hashes. */
function firstSlot(hash: number, slotCount: number): number {
  return Math.imul(hash, 0x9e3779b1) >>> (Math.clz32(slotCount) + 1);
}

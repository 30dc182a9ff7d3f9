// A chunk of a snapshot is written later than it was read. This knows which of its rows have changed in between.
import type { Span } from '../../base/bytes.ts';

/** The transactions whose changes a query saw, from the text of `pg_current_snapshot()`. */
export class Visibility {
  private readonly next: number;
  private readonly open: ReadonlySet<number>;

  constructor(text: string) {
    const [, next = '', open = ''] = text.split(':');
    // The stream has only the low half of each id.
    const low = (id: string): number => Number(BigInt.asUintN(32, BigInt(id)));
    this.next = low(next);
    this.open = new Set(open.split(',').filter(Boolean).map(low));
  }

  sees(transaction: number): boolean {
    return ((transaction - this.next) | 0) < 0 && !this.open.has(transaction);
  }
}

/** Makes an update again, with the large values of the given record. */
export type Redo = (previous: Span) => Span;

/** `whole` is a row or a delete that owes nothing to an earlier version; `moved` owes something to another key's. */
export type Touch = 'whole' | 'moved' | Redo;

const BYTES_MAX = 32 * 2 ** 20;
const TOUCH_BYTES = 200;

export class SnapshotWindow {
  /** Only from the copy's first mark to its last chunk. */
  isNoting = false;
  private readonly touches = new Map<string, { transaction: number; touch: Touch; sizeBytes: number }[]>();
  /** Transactions that changed more than there was room to note. */
  private readonly untracked = new Set<number>();
  private sizeBytes = 0;
  /** What the oldest chunk that is still to come sees, at the least. */
  private floor: Visibility | undefined;

  get isEmpty(): boolean {
    return this.touches.size === 0;
  }

  note(key: Span, transaction: number, touch: Touch, rowBytes: number): void {
    if (!this.isNoting || this.floor?.sees(transaction)) return;
    if (this.sizeBytes > BYTES_MAX) {
      this.untracked.add(transaction);
      return;
    }
    const [text, sizeBytes] = [key.text(), TOUCH_BYTES + key.length + rowBytes];
    if (!this.touches.has(text)) this.touches.set(text, []);
    this.touches.get(text)!.push({ transaction, touch, sizeBytes });
    this.sizeBytes += sizeBytes;
  }

  /** Forgets what every chunk from now on has seen. False when something else is not known in full. */
  advance(floor: Visibility): boolean {
    this.floor = floor;
    this.sizeBytes = 0;
    for (const [key, touches] of this.touches) {
      const unseen = touches.filter(({ transaction }) => !floor.sees(transaction));
      for (const { sizeBytes } of unseen) this.sizeBytes += sizeBytes;
      if (unseen.length > 0) this.touches.set(key, unseen);
      else this.touches.delete(key);
    }
    for (const transaction of this.untracked) if (floor.sees(transaction)) this.untracked.delete(transaction);
    return this.untracked.size === 0;
  }

  /** Brings a row that was read at the floor up to date, unless the topic has it so already or must wait for it. */
  update(key: string, value: Span | null): Span | null | 'whole' | 'moved' {
    const touches = (this.touches.get(key) ?? []).map(({ touch }) => touch);
    const last = touches.findLast((touch) => typeof touch === 'string');
    return last ?? touches.reduce((row, redo) => row && (redo as Redo)(row), value);
  }
}

import type { Span } from '../../base/bytes.ts';
import type { ChangeListener, KeyChange, Reapply } from '../writing/table-output.ts';
import type { Visibility } from './visibility.ts';

const BYTES_MAX = 32 * 2 ** 20;
/** About what an entry takes in memory besides its key and its row. */
const ENTRY_BYTES = 200;

interface Entry {
  readonly transactionId: number;
  readonly change: KeyChange;
  readonly sizeBytes: number;
}

/** A chunk of a snapshot is written later than it was read. This keeps the changes that were streamed in between. */
export class SnapshotWindow implements ChangeListener {
  /** Each key's entries are in the order of the stream. */
  private readonly entries = new Map<string, Entry[]>();
  /** The transactions that have changes for which there was no room. */
  private readonly untracked = new Set<number>();
  private sizeBytes = 0;
  /** Every chunk that is still to be written sees at least these transactions. */
  private floor: Visibility | undefined;

  onChange(key: Span, transactionId: number, change: KeyChange, retainedBytes: number): void {
    if (this.floor?.sees(transactionId)) return;
    if (this.sizeBytes > BYTES_MAX) {
      this.untracked.add(transactionId);
      return;
    }
    const text = key.text();
    const sizeBytes = ENTRY_BYTES + key.length + retainedBytes;
    if (!this.entries.has(text)) this.entries.set(text, []);
    this.entries.get(text)!.push({ transactionId, change, sizeBytes });
    this.sizeBytes += sizeBytes;
  }

  /**
   * Forgets the changes that `floor` sees, since every chunk from here on has them. It returns false if some of the
   * other changes were not kept, in which case a chunk that was read at `floor` must not be written.
   */
  advance(floor: Visibility): boolean {
    this.floor = floor;
    this.sizeBytes = 0;
    for (const [key, entries] of this.entries) {
      const unseen = entries.filter(({ transactionId }) => !floor.sees(transactionId));
      for (const { sizeBytes } of unseen) this.sizeBytes += sizeBytes;
      if (unseen.length > 0) this.entries.set(key, unseen);
      else this.entries.delete(key);
    }
    for (const transactionId of this.untracked) if (floor.sees(transactionId)) this.untracked.delete(transactionId);
    return this.untracked.size === 0;
  }

  hasChanges(key: Span): boolean {
    return this.entries.has(key.text());
  }

  /**
   * Brings a row that was read at the floor up to date with the changes streamed since. Null stands for no row.
   * Nothing may be written for `whole`, where the topic has a later version already, or for `moved`, where the key has
   * taken on another key's row and must be reread.
   */
  reconcile(key: Span, read: Span | null): Span | null | 'whole' | 'moved' {
    if (this.entries.size === 0) return read;
    const changes = (this.entries.get(key.text()) ?? []).map(({ change }) => change);
    const replacement = changes.findLast((change) => typeof change === 'string');
    return replacement ?? changes.reduce((row, reapply) => row && (reapply as Reapply)(row), read);
  }
}

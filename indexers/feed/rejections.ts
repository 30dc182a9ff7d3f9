// The records that a generation has left out, until a later record of the same row takes their place.

import type { Checkpoint, DocumentChange, Reject } from '../backends/backend.ts';

/** They are stored with every checkpoint. Older ones are only counted, and so can no longer clear. */
const LISTED_MAX = 500;
const ID_LENGTH_MAX = 200;

export type NumberedReject = Reject & { readonly number: number };
type Stored = Pick<Checkpoint, 'rejected' | 'rejects' | 'cleared' | 'unlistedBefore'>;

export class Rejections {
  private rejected: number;
  private cleared: number;
  private unlistedBefore: number;
  private listed: NumberedReject[];

  constructor({ rejected, rejects, cleared = 0, unlistedBefore = rejected - rejects.length }: Stored) {
    this.rejected = rejected;
    this.cleared = cleared;
    this.unlistedBefore = unlistedBefore;
    this.listed = rejects.map((reject, at) => ({ ...reject, number: reject.number ?? unlistedBefore + at }));
  }

  get stored(): Required<Stored> & { readonly rejects: readonly NumberedReject[] } {
    const { rejected, cleared, unlistedBefore } = this;
    return { rejected, cleared, unlistedBefore, rejects: [...this.listed] };
  }

  add(reject: Reject): void {
    const id = reject.id?.slice(0, ID_LENGTH_MAX);
    const number = this.rejected++;
    const isSameRow = (other: Reject): boolean =>
      id !== undefined && other.id === id && other.partition === reject.partition;
    // A back end's refusal can arrive after a later record of the row has been found unreadable.
    if (this.listed.some((other) => isSameRow(other) && other.offset > reject.offset)) {
      this.cleared++;
      return;
    }
    this.clear(isSameRow);
    this.listed.push({ ...reject, id, number });
    if (this.listed.length > LISTED_MAX) this.unlistedBefore = this.listed.shift()!.number + 1;
  }

  /** Call it once the documents have been written, and their own rejections added. */
  supersede(documents: readonly DocumentChange[]): void {
    if (this.listed.length === 0) return;
    const newest = new Map(documents.map((document) => [document.id.slice(0, ID_LENGTH_MAX), document]));
    this.clear(({ id, partition, offset }) => {
      const document = id === undefined ? undefined : newest.get(id);
      return document?.partition === partition && document.offset > offset;
    });
  }

  private clear(isOver: (reject: Reject) => boolean): void {
    const kept = this.listed.filter((reject) => !isOver(reject));
    this.cleared += this.listed.length - kept.length;
    this.listed = kept;
  }
}

import assert from 'node:assert/strict';
import type { Checkpoint } from './backend.ts';

/**
 * The built-in back ends call it before they store a checkpoint and after they load one.
 * The follower does not, because what a user's back end returns is not Evert's to guarantee.
 */
export function assertWellFormed({ offsets, syncedAtMs, rejected, rejects }: Checkpoint): void {
  assert(
    offsets.every((offset) => Number.isSafeInteger(offset) && offset >= 0),
    `a checkpoint has the offsets ${offsets.join()}, which are not all offsets of a topic`,
  );
  assert(Number.isFinite(syncedAtMs), 'a checkpoint does not say when it was last caught up');
  assert(rejects.length <= rejected, 'a checkpoint lists more rejected records than it counts');
}

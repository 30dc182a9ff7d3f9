import { type LocalLock, tryLock } from './local-lock.ts';

/** The lowest number that no process of this machine holds, so that a restarted one gets its own back. */
export function takeFreeSlot(lockPath: (slot: number) => string): { slot: number; lock: LocalLock } {
  for (let slot = 0; ; slot++) {
    const lock = tryLock(lockPath(slot));
    if (lock) return { slot, lock };
  }
}

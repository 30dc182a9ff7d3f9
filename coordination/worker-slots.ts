import { type LocalLock, tryLock } from './local-lock.ts';

/** The lowest number that no process of this machine holds, so that a restarted one gets its own back. */
export function takeFreeSlot(lockPath: (seat: number) => string): { seat: number; lock: LocalLock } {
  for (let seat = 0; ; seat++) {
    const lock = tryLock(lockPath(seat));
    if (lock) return { seat, lock };
  }
}

// Stands in for coordination/local-lock.ts.
import { ownDisk, untilDeath } from './present.ts';

export const isLocked = (path) => ownDisk().locks.has(path);

export function tryLock(path) {
  const { locks } = ownDisk();
  if (locks.has(path)) return undefined;
  locks.add(path);
  return { release: untilDeath(() => locks.delete(path)) };
}

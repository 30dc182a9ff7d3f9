// Finds the process that holds the write lock of a SQLite file in WAL mode. Only Linux tells.
import { readFileSync, statSync } from 'node:fs';

/** SQLite's writer locks this byte of the file's shared-memory companion. */
const WRITE_LOCK_BYTE = 120;
const POSIX_WRITE_LOCK = /POSIX +ADVISORY +WRITE +(\d+) +\w+:\w+:(\d+) +(\d+) +(\d+)/g;

export interface LockHolder {
  readonly pid: number;
  /** Whether a signal or a debugger has suspended it. */
  readonly isStopped: boolean;
}

export function lockHolder(path: string): LockHolder | undefined {
  try {
    // The file must not be opened, since closing it would drop this process's own locks on it.
    const inode = String(statSync(`${path}-shm`, { bigint: true }).ino);
    for (const [, pid, file, first, last] of readFileSync('/proc/locks', 'latin1').matchAll(POSIX_WRITE_LOCK)) {
      if (file !== inode || Number(first) > WRITE_LOCK_BYTE || Number(last) < WRITE_LOCK_BYTE) continue;
      return { pid: Number(pid), isStopped: /^State:\s+T/im.test(readFileSync(`/proc/${pid}/status`, 'latin1')) };
    }
  } catch {
    // This is another system, or the holder has just ended.
  }
  return undefined;
}

import { existsSync, mkdirSync } from 'node:fs';
import { dirname } from 'node:path';
import { isBusy, openDatabase } from '../base/sqlite.ts';

export interface LocalLock {
  release(): void;
}

/** A lock between the processes of one machine. SQLite's file lock ends with its process, however that ends. */
export function tryLock(path: string): LocalLock | undefined {
  mkdirSync(dirname(path), { recursive: true });
  const database = openDatabase(path, { timeout: 0 });
  try {
    database.exec('BEGIN IMMEDIATE');
    return { release: () => database.close() };
  } catch (error) {
    database.close();
    if (isBusy(error)) return undefined;
    throw error;
  }
}

export function isLocked(path: string): boolean {
  if (!existsSync(path)) return false;
  const lock = tryLock(path);
  lock?.release();
  return lock === undefined;
}

// LevelDB admits only one process, so a table that a worker has open is read from a copy of its files.
import {
  closeSync,
  createReadStream,
  createWriteStream,
  openSync,
  readdirSync,
  readFileSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { Backoff, type RetryPolicy } from '../base/retry.ts';

const WHILE_FILES_CHANGE: RetryPolicy = { attemptsMax: 50, firstDelayMs: 20, delayMsMax: 20 };

/** The copy is what a crash at that moment would have left. It returns false when the files kept changing. */
export async function copyTableFiles(directory: string, into: string): Promise<boolean> {
  const backoff = new Backoff(WHILE_FILES_CHANGE);
  while (!(await tryCopy(directory, into))) {
    if (backoff.isExhausted) return false;
    await backoff.wait();
  }
  return true;
}

async function tryCopy(directory: string, into: string): Promise<boolean> {
  const opened = new Map<string, number>();
  try {
    if (!openAll(directory, into, opened)) return false;
    for (const [name, fd] of opened) {
      await pipeline(createReadStream('', { fd, autoClose: false }), createWriteStream(join(into, name)));
    }
    return true;
  } finally {
    for (const fd of opened.values()) closeSync(fd);
  }
}

/**
 * Opens the data files, so that they outlast a compaction that deletes them, and copies the manifest. It returns false
 * if the set of files changed meanwhile, which shows because the manifest then grows.
 */
function openAll(directory: string, into: string, opened: Map<string, number>): boolean {
  try {
    const current = readFileSync(join(directory, 'CURRENT'), 'utf8');
    const manifestName = current.trim();
    const manifest = readFileSync(join(directory, manifestName));
    for (const name of readdirSync(directory).sort())
      if (/\.(ldb|log)$/.test(name)) opened.set(name, openSync(join(directory, name), 'r'));
    if (statSync(join(directory, manifestName)).size !== manifest.length) return false;
    writeFileSync(join(into, manifestName), manifest);
    writeFileSync(join(into, 'CURRENT'), current);
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return false;
    throw error;
  }
}

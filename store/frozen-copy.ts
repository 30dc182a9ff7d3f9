// LevelDB admits one process, so a table that a worker has open is read from a copy of its files.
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
import { pause } from '../base/time.ts';

const TRIES_MAX = 50;
const RETRY_MS = 20;

/** False when the files kept changing. The copy is what a crash at that moment would have left. */
export async function copyTableFiles(directory: string, into: string): Promise<boolean> {
  for (let tries = 0; tries < TRIES_MAX; tries++) {
    const opened = new Map<string, number>();
    try {
      if (openAll(directory, into, opened)) {
        for (const [name, fd] of opened)
          await pipeline(createReadStream('', { fd, autoClose: false }), createWriteStream(join(into, name)));
        return true;
      }
    } finally {
      for (const fd of opened.values()) closeSync(fd);
    }
    await pause(RETRY_MS);
  }
  return false;
}

/** An open file outlasts its deletion, and the manifest grows whenever the set of files changes. */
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

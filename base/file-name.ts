import { digest } from './digest.ts';

const PLAIN = /^[a-z\d_][a-z\d_.-]{0,199}$/;
/** SQLite and Evert give these endings to the files that they keep beside another. Windows drops a last dot. */
const SIDE_FILE = /(-journal|-wal|-shm|\.draft|\.)$/;
const KEPT_LENGTH = 100;

/**
 * Names a file after a user's name. No two names get the same file, also where the disk ignores letter case, and none
 * gets another's side file. A plain name stays as it is, and any other gains a digest after a sign that no plain one has.
 */
export function fileNameFor(name: string): string {
  if (PLAIN.test(name) && !SIDE_FILE.test(name)) return name;
  return `${name.slice(0, KEPT_LENGTH).replace(/[^\w.-]/g, '_')}~${digest(name)}`;
}

// V8 lets its heap grow to several times what is in use before it collects, and knows nothing of a limit on the process.
// A run of large results would leave more garbage than a small machine has memory.
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

const COLLECT_AFTER_BYTES = 24 * 2 ** 20;
let uncollectedBytes = 0;
let collect: (() => void) | undefined;

/** Counts memory that this thread has just let go of. A collection takes less time than filling that much did. */
export function noteGarbage(bytes: number): void {
  uncollectedBytes += bytes;
  if (uncollectedBytes < COLLECT_AFTER_BYTES) return;
  uncollectedBytes = 0;
  if (!collect) setFlagsFromString('--expose-gc');
  collect ??= runInNewContext('gc') as () => void;
  collect();
}

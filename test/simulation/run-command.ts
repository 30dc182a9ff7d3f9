import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';

const MAIN = fileURLToPath(new URL('main.ts', import.meta.url));

/** Runs `npm run simulate` for a test. It needs a process of its own, since a simulation takes over the clock. */
export function runCommand(...args) {
  return new Promise((resolve) =>
    execFile(
      process.execPath,
      ['--import', 'tsx', MAIN, ...args.map(String)],
      { maxBuffer: 2 ** 28 },
      (error, stdout, stderr) => resolve({ code: error?.code ?? 0, stdout, stderr }),
    ),
  );
}

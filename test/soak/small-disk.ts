import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, mkdirSync, rmSync, statfsSync } from 'node:fs';
import { join } from 'node:path';
import { pause } from '../../base/time.ts';

/** A disk in memory at `path`, in a mount namespace of its own. It needs no root, and ends when we do. */
export async function smallDisk(path, bytes = 512 * 2 ** 20) {
  mkdirSync(path, { recursive: true });
  const script = `mount -t tmpfs -o size=${bytes} tmpfs "$0" && echo mounted && exec cat`;
  const holder = spawn('unshare', ['--map-root-user', '--mount', 'sh', '-c', script, path], {
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  await Promise.race([once(holder.stdout, 'data'), once(holder, 'exit')]);
  if (holder.exitCode !== null)
    throw new Error('could not make a small disk: the soak needs Linux with user namespaces');
  const fromOutside = join(`/proc/${holder.pid}/root`, path);
  const filler = join(fromOutside, 'filler');
  return {
    /** What to put before a command, for it to see the disk. */
    enter: ['nsenter', `--target=${holder.pid}`, '--user', '--mount', '--preserve-credentials'],

    remove: () => void holder.stdin.end(),

    /** Also takes whatever room comes free meanwhile. */
    async keepFullUntil(isOver) {
      const { blocks, bsize } = statfsSync(fromOutside);
      if (blocks * bsize !== bytes) throw new Error(`${fromOutside} is not the small disk`);
      for (; !isOver(); await pause(100)) {
        try {
          for (;;) appendFileSync(filler, Buffer.alloc(2 ** 22));
        } catch (error) {
          if (error.code !== 'ENOSPC') throw error;
        }
      }
      rmSync(filler);
    },
  };
}

import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { stderrLogger } from '../base/logger.ts';
import { CACHE, IS_ROOT, type Program, requireProgram } from './programs.ts';

const FOLDER = join(CACHE, 'promtool');

const PROMTOOL: Program = {
  title: 'promtool',
  command: 'promtool',
  folders: [FOLDER],
  isSuitable: () => true,
  packages: { brew: 'prometheus' },
};

/** Installing Debian's package could start a Prometheus server, so the one program is taken out of it instead. */
function unpackFromDebian(): void {
  stderrLogger('dev', 'unpacking promtool from its Debian package');
  mkdirSync(FOLDER, { recursive: true });
  const cwd = mkdtempSync(join(FOLDER, 'download-'));
  const run = (command: string, ...args: string[]): string => execFileSync(command, args, { cwd, encoding: 'utf8' });
  try {
    if (IS_ROOT) run('apt-get', 'update');
    // Newer releases have it in a package of its own.
    run('apt-get', 'download', run('apt-cache', 'search', '--names-only', '^promtool$') ? 'promtool' : 'prometheus');
    run('dpkg-deb', '--extract', readdirSync(cwd)[0]!, 'files');
    renameSync(join(cwd, 'files/usr/bin/promtool'), join(FOLDER, 'promtool'));
  } finally {
    rmSync(cwd, { recursive: true });
  }
}

export function promtoolProgram(): string {
  try {
    return requireProgram(PROMTOOL);
  } catch (error) {
    if (!existsSync('/usr/bin/apt-get')) throw error;
    unpackFromDebian();
    return requireProgram(PROMTOOL);
  }
}

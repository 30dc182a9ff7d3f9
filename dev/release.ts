// Builds past releases from this repository's history, for the tests that compare them with the working tree.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { stderrLogger } from '../base/logger.ts';
import { packageFile } from '../base/package-file.ts';
import { CACHE } from './programs.ts';

export interface Release {
  readonly version: string;
  readonly commit: string;
}

/** After adding one, pin it with `npx tsx test/release/pin.ts VERSION`. */
export const RELEASES: readonly Release[] = [{ version: '0.1.0', commit: '820da05dfc02205f8efd0c0b1dce33db50f6ca02' }];

function run(folder: string, command: string, ...args: string[]): void {
  const { status, error, stdout, stderr } = spawnSync(command, args, { cwd: folder, encoding: 'utf8' });
  if (status !== 0) throw new Error(`"${command} ${args.join(' ')}" failed: ${error?.message ?? stdout + stderr}`);
}

function requireCommit({ version, commit }: Release): void {
  if (spawnSync('git', ['cat-file', '-e', `${commit}^{commit}`], { cwd: packageFile('.') }).status === 0) return;
  throw new Error(
    `Release ${version} is built from commit ${commit}, which this checkout lacks. ` +
      'Use a git clone with the whole history. In a shallow one, run "git fetch --unshallow".',
  );
}

/** Returns the folder of the release's package, with its own dependencies and its `dist/`. It is built once. */
export function buildRelease(release: Release): string {
  const folder = join(CACHE, `release-${release.commit}`);
  if (existsSync(folder)) return folder;
  requireCommit(release);
  stderrLogger('dev', `building release ${release.version} in ${folder}`);
  mkdirSync(CACHE, { recursive: true });
  const partial = mkdtempSync(join(CACHE, 'partial-'));
  try {
    run(packageFile('.'), 'git', 'archive', '--output', join(partial, 'source.tar'), release.commit);
    run(partial, 'tar', '-xf', 'source.tar');
    run(partial, 'npm', 'ci', '--include=dev', '--ignore-scripts', '--no-audit');
    run(partial, 'npm', 'run', 'build');
    // Another test may have finished the same build meanwhile.
    if (!existsSync(folder)) renameSync(partial, folder);
  } finally {
    rmSync(partial, { recursive: true, force: true });
  }
  return folder;
}

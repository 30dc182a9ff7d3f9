import { spawnSync } from 'node:child_process';
import { requireProgram } from './programs.ts';

const NEWEST_LTS = 26;

export function newestNode(): string {
  return requireProgram({
    title: `Node ${NEWEST_LTS}`,
    command: 'node',
    folders: ['/opt/homebrew/opt/*/bin'],
    isSuitable: (path) => spawnSync(path, ['--version'], { encoding: 'utf8' }).stdout?.startsWith(`v${NEWEST_LTS}.`),
    environment: `node${NEWEST_LTS}`,
    packages: { micromamba: `nodejs=${NEWEST_LTS}`, brew: `node@${NEWEST_LTS}` },
  });
}

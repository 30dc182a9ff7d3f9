// Finds the programs that the development servers need, and installs those that are missing.
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, readdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { stderrLogger } from '../base/logger.ts';

export const CACHE = join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'evert');
export const IS_ROOT = process.getuid?.() === 0;
/** Postgres and OpenSearch refuse to run as root. */
export const SERVER_USER: { uid?: number; gid?: number } = IS_ROOT ? { uid: 65534, gid: 65534 } : {};

type Manager = 'apt-get' | 'dnf' | 'brew' | 'micromamba';

export interface Program {
  readonly title: string;
  readonly command: string;
  /** Installers put it in these folders without adding it to PATH. One `*` stands for any folder name. */
  readonly folders: readonly string[];
  isSuitable(path: string): boolean;
  /** A program whose dependencies could clash with the others' gets a conda environment of this name. */
  readonly environment?: string;
  readonly packages: Readonly<Partial<Record<Manager, string>>>;
}

// Under root, Postgres runs as another user, who could not read programs in root's home folder.
const CONDA_PREFIX = IS_ROOT ? '/opt/evert-dev' : join(CACHE, 'conda');

function expand(folder: string): string[] {
  const [parent = '', rest] = folder.split('/*');
  if (rest === undefined) return [folder];
  if (!existsSync(parent)) return [];
  const newestFirst = readdirSync(parent).sort((a, b) => b.localeCompare(a, 'en', { numeric: true }));
  return newestFirst.map((name) => join(parent, name, rest));
}

function candidates(command: string, folders: readonly string[] = [], prefix = CONDA_PREFIX): string[] {
  const all = [...(process.env.PATH ?? '').split(delimiter), ...folders.flatMap(expand), join(prefix, 'bin')];
  return all.map((folder) => join(folder, command)).filter((path) => existsSync(path));
}

export function majorVersion(path: string, ...args: string[]): number {
  const { stdout, stderr } = spawnSync(path, args, { encoding: 'utf8' });
  return Number(/(?:version "|PostgreSQL\) |Maven |pip )(\d+)/.exec(`${stdout}${stderr}`)?.[1] ?? 0);
}

function installCommands(manager: string, names: readonly string[], prefix: string): string[][] {
  const asRoot = IS_ROOT ? [] : ['sudo'];
  const apt = [...asRoot, 'env', 'DEBIAN_FRONTEND=noninteractive', 'apt-get'];
  const conda = ['micromamba', existsSync(prefix) ? 'install' : 'create', '-y', '-q', '-p', prefix];
  const commands: Record<Manager, string[][]> = {
    'apt-get': [
      [...apt, 'update'],
      [...apt, 'install', '-y', ...names],
    ],
    dnf: [[...asRoot, 'dnf', 'install', '-y', ...names]],
    brew: [['brew', 'install', ...names]],
    micromamba: [[...conda, '-c', 'conda-forge', ...names]],
  };
  return commands[manager as Manager];
}

export function requireProgram(program: Program): string {
  const prefix = program.environment ? `${CONDA_PREFIX}-${program.environment}` : CONDA_PREFIX;
  const find = (): string | undefined => candidates(program.command, program.folders, prefix).find(program.isSuitable);
  let path = find();
  for (const [manager, names] of Object.entries(program.packages)) {
    if (path || candidates(manager).length === 0) continue;
    stderrLogger('dev', `installing ${program.title} with ${manager}`);
    try {
      for (const [command, ...args] of installCommands(manager, names.split(' '), prefix))
        execFileSync(command!, args, { stdio: ['inherit', 2, 2] });
    } catch {
      stderrLogger('dev', `${manager} could not install ${program.title}`);
    }
    path = find();
  }
  if (path) return path;
  const choices = Object.entries(program.packages).map(([manager, name]) => `"${manager} install ${name}"`);
  throw new Error(`${program.title} is missing. Run one of ${choices.join(', ')}.`);
}

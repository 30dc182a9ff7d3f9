// Fails when an import points up the layers, or from one job to another.
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { globSync } from 'tinyglobby';

/** Top to bottom. Folders in one layer may not import one another. */
const LAYERS = [
  ['cli', 'index.ts'],
  ['server'],
  ['pipeline'],
  ['connectors', 'joins', 'indexers'],
  ['store'],
  ['config'],
  ['sql'],
  ['schema'],
  ['log'],
  ['base'],
];

const folderOf = (path: string): string => path.split('/')[0]!;
const layerOf = (path: string): number => LAYERS.findIndex((layer) => layer.includes(folderOf(path)));

function isAllowed(file: string, target: string): boolean {
  // An example is written as a user would write it.
  if (folderOf(file) === 'examples') return folderOf(target) === 'examples';
  return folderOf(file) === folderOf(target) || layerOf(target) > layerOf(file);
}

const cwd = process.argv[2] ?? '.';
for (const file of globSync([...LAYERS.flat(), 'examples'], { cwd }).filter((path) => path.endsWith('.ts'))) {
  for (const [, specifier] of readFileSync(join(cwd, file), 'utf8').matchAll(/(?:from |import ?\(?)'(\.[^']+)'/g)) {
    const target = join(dirname(file), specifier!);
    if (isAllowed(file, target)) continue;
    console.error(`${file} imports ${target}, which is not below it`);
    process.exitCode = 1;
  }
}

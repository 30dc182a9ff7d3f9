// Fails when an import points up the layers or from one job to another, when files import one another in a circle,
// or when source lies outside every layer.
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { globSync } from 'tinyglobby';

/** Top to bottom. Folders in one layer may not import one another. */
const LAYERS = [
  ['cli', 'index.ts'],
  ['server'],
  ['testing'],
  ['ops'],
  ['pipeline'],
  ['query'],
  ['connectors', 'ingest', 'archive', 'joins', 'aggregates', 'steps', 'indexers'],
  ['runtime'],
  ['store'],
  ['config'],
  ['sql'],
  ['schema'],
  ['coordination'],
  ['log'],
  ['base'],
];

/** These are no part of the product, and may import anything. */
const UNCHECKED = ['bench', 'dev', 'dist', 'test', 'vitest.config.ts', '**/node_modules'];

/** The files that each file imports. Type imports and dynamic imports count like any other. */
type ImportGraph = ReadonlyMap<string, readonly string[]>;

const folderOf = (path: string): string => path.split('/')[0]!;
const layerOf = (path: string): number => LAYERS.findIndex((layer) => layer.includes(folderOf(path)));

function readImports(root: string): ImportGraph {
  const files = globSync('**/*.ts', { cwd: root, ignore: UNCHECKED });
  const graph = new Map<string, string[]>();
  for (const file of files.sort()) {
    const matches = readFileSync(join(root, file), 'utf8').matchAll(/(?:from |import ?\(?)'(\.[^']+)'/g);
    const targets = [...matches].map(([, specifier]) => join(dirname(file), specifier!));
    graph.set(file, [...new Set(targets)]);
  }
  return graph;
}

function outsideLayers(graph: ImportGraph): string[] {
  const folders = new Set([...graph.keys()].map(folderOf));
  return [...folders]
    .filter((folder) => folder !== 'examples' && layerOf(folder) < 0)
    .map((folder) => `${folder} is in no layer: add it to LAYERS in dev/check-imports.ts`);
}

function isAllowed(file: string, target: string): boolean {
  // An example is written as a user would write it.
  if (folderOf(file) === 'examples') return folderOf(target) === 'examples';
  return folderOf(file) === folderOf(target) || layerOf(target) > layerOf(file);
}

function importsUpwards(graph: ImportGraph): string[] {
  return [...graph].flatMap(([file, targets]) =>
    targets
      .filter((target) => !isAllowed(file, target))
      .map((target) => `${file} imports ${target}, which is not below it`),
  );
}

/** A circle between folders has an import that points up, so only those within a folder are looked for here. */
function circles(graph: ImportGraph): string[] {
  const found: string[] = [];
  const finished = new Set<string>();
  const visit = (file: string, importers: readonly string[]): void => {
    if (importers.includes(file)) {
      const circle = [...importers.slice(importers.indexOf(file)), file];
      found.push(`these imports form a circle: ${circle.join(' -> ')}`);
      return;
    }
    if (finished.has(file)) return;
    for (const target of graph.get(file) ?? []) {
      if (folderOf(target) === folderOf(file)) visit(target, [...importers, file]);
    }
    finished.add(file);
  };
  for (const file of graph.keys()) visit(file, []);
  return found;
}

const graph = readImports(process.argv[2] ?? '.');
for (const problem of [...outsideLayers(graph), ...importsUpwards(graph), ...circles(graph)]) {
  console.error(problem);
  process.exitCode = 1;
}

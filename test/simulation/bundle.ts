// Builds the product from its source, with other modules at its edges. The product has no switch for any of this.
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, relative } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { build } from 'esbuild';

const HERE = fileURLToPath(new URL('.', import.meta.url));
const ROOT = join(HERE, '../..');

/** What the product imports, and the file of edges/ that it gets. */
const EDGES = {
  'node:timers/promises': 'timers',
  'node:crypto': 'identity',
  'node:os': 'identity',
  'node:fs': 'files',
  'node:fs/promises': 'files',
  'classic-level': 'level',
  '@photostructure/sqlite': 'sqlite',
  avsc: 'avro',
  pg: 'pg',
  'pg-copy-streams': 'pg',
  'pg-logical-replication': 'replication',
  'coordination/local-lock.ts': 'local-lock',
  'log/embedded/embedded-log.ts': 'log',
  'indexers/backends/sqlite/sqlite-backend.ts': 'backends',
  'indexers/backends/opensearch/engine-backend.ts': 'backends',
};

function withEdit(source, { file, right, wrong }) {
  if (source.split(right).length !== 2) throw new Error(`${file} does not have this text once: ${right}`);
  return source.replace(right, () => wrong);
}

/** `edit` is one of broken-rules.ts. */
export async function loadSimulation(edit = undefined) {
  const setup = (bundler) => {
    bundler.onResolve({ filter: /./ }, ({ path, importer, resolveDir, kind }) => {
      if (kind === 'entry-point') return undefined;
      const isFile = /^[./]/.test(path);
      const edge = EDGES[isFile ? relative(ROOT, join(resolveDir, path)) : path];
      if (edge && !importer.startsWith(HERE)) return { path: join(HERE, `edges/${edge}.ts`) };
      return isFile ? undefined : { path: import.meta.resolve(path), external: true };
    });
    bundler.onLoad({ filter: /\.ts$/ }, ({ path }) => {
      if (path.startsWith(HERE)) return undefined;
      const [file, source] = [relative(ROOT, path), readFileSync(path, 'utf8')];
      return { loader: 'ts', contents: file === edit?.file ? withEdit(source, edit) : source };
    });
  };
  const folder = mkdtempSync(join(tmpdir(), 'evert-simulation-'));
  try {
    const outfile = join(folder, 'bundle.mjs');
    await build({
      entryPoints: [join(HERE, 'simulate.ts')],
      outfile,
      bundle: true,
      format: 'esm',
      platform: 'node',
      logLevel: 'error',
      define: { 'import.meta.url': JSON.stringify(import.meta.url) },
      plugins: [{ name: 'edges', setup }],
    });
    return (await import(pathToFileURL(outfile).href)).simulate;
  } finally {
    rmSync(folder, { recursive: true });
  }
}

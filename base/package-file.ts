import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

const ROOT = dirname(createRequire(import.meta.url).resolve('#package'));

/** The path of a file of this package, whether the caller runs from its source or from `dist/`. */
export function packageFile(path: string): string {
  return join(ROOT, path);
}

export function packageVersion(): string {
  return JSON.parse(readFileSync(packageFile('package.json'), 'utf8')).version;
}

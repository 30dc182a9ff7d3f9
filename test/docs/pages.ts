import { readFileSync } from 'node:fs';
import { globSync } from 'tinyglobby';
import { packageFile } from '../../base/package-file.ts';

export const PAGES = globSync(['*.md', 'docs/*.md', 'examples/*/README.md'], { cwd: packageFile('') });
export const read = (page) => readFileSync(packageFile(page), 'utf8');

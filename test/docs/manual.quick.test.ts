import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { packageFile } from '../../base/package-file.ts';
import { program } from '../../cli/commands.ts';
import { PAGES, read } from './pages.ts';

test('every link leads to a file and a heading', () => {
  const anchorsOf = (page) =>
    [...read(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  for (const page of PAGES) {
    for (const [, file, anchor] of read(page).matchAll(/\]\((?!http)([^)#]*)(?:#([^)]*))?\)/g)) {
      const target = file ? join(dirname(page), file) : page;
      expect(existsSync(packageFile(target)), `${page}: ${file}`).toBe(true);
      if (anchor) expect(anchorsOf(target), `${page}: ${file}`).toContain(anchor);
    }
  }
});

test('the references name every command, flag and config key', () => {
  const manual = PAGES.map(read).join('\n');
  const within = (command) => [command, ...command.commands.flatMap(within)];
  const commands = within(program());
  const missing = (words, page) =>
    [...new Set(words)].filter((word) => !new RegExp(`(?<![\\w-])${word}(?![\\w-])`).test(page));
  expect(
    missing(
      commands.map((command) => command.name()),
      read('docs/commands.md'),
    ),
  ).toEqual([]);
  expect(
    missing(
      commands.flatMap(({ options }) => options.map(({ long }) => long)),
      manual,
    ),
  ).toEqual([]);
  const keys = [];
  JSON.parse(read('dist/evert.schema.json'), (key, value) => {
    if (key === 'properties') keys.push(...Object.keys(value));
    return value;
  });
  expect(keys.length).toBeGreaterThan(100);
  expect(missing(keys, read('docs/configuration.md') + read('docs/archives.md'))).toEqual([]);
});

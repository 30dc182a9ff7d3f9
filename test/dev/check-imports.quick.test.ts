import { spawnSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { scratchFolder } from '../support/basics.ts';

/** Runs the check on a tree of these files. */
function check(files) {
  const folder = scratchFolder();
  for (const [path, source] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), source);
  }
  const args = ['--import', 'tsx', 'dev/check-imports.ts', folder];
  const { status, stderr } = spawnSync(process.execPath, args, { encoding: 'utf8' });
  return { status, problems: stderr.split('\n').filter(Boolean).sort() };
}

const importing = (...paths) => paths.map((path) => `import { value } from '${path}';\n`).join('');

test('the import check passes a tree whose imports all point down', () => {
  const result = check({
    'index.ts': importing('./store/a.ts'),
    // Two paths to one file are no circle.
    'store/a.ts': importing('./b.ts', './c.ts'),
    'store/b.ts': importing('./c.ts'),
    'store/c.ts': importing('../log/a.ts'),
    'log/a.ts': '',
    'examples/shop/a.ts': importing('evert', './b.ts'),
    'test/a.ts': importing('../store/a.ts'),
    'node_modules/other/a.ts': '',
  });
  expect(result).toEqual({ status: 0, problems: [] });
});

test('the import check refuses an import up the layers or between jobs', () => {
  const result = check({
    'log/a.ts': importing('../schema/b.ts'),
    'joins/a.ts': importing('../indexers/b.ts'),
    'store/a.ts': importing('../log/b.ts'),
  });
  expect(result).toEqual({
    status: 1,
    problems: [
      'joins/a.ts imports indexers/b.ts, which is not below it',
      'log/a.ts imports schema/b.ts, which is not below it',
    ],
  });
});

test('the import check refuses a circle, also one through type imports', () => {
  const result = check({
    'log/a.ts': importing('./kafka/b.ts'),
    'log/kafka/b.ts': importing('./c.ts'),
    'log/kafka/c.ts': importing('../a.ts'),
    'store/a.ts': importing('./b.ts'),
    'store/b.ts': "import type { Shape } from './a.ts';",
  });
  expect(result).toEqual({
    status: 1,
    problems: [
      'these imports form a circle: log/a.ts -> log/kafka/b.ts -> log/kafka/c.ts -> log/a.ts',
      'these imports form a circle: store/a.ts -> store/b.ts -> store/a.ts',
    ],
  });
});

test('the import check refuses a source folder that is in no layer', () => {
  expect(check({ 'widgets/a.ts': importing('../base/a.ts'), 'docs/widgets.md': '' })).toEqual({
    status: 1,
    problems: ['widgets is in no layer: add it to LAYERS in dev/check-imports.ts'],
  });
});

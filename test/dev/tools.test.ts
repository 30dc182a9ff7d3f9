import { execFile } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, inject, test } from 'vitest';
import { postgresUrl, scratchFolder } from '../support/basics.ts';

const tsx = (args, env) =>
  promisify(execFile)(process.execPath, ['--import', 'tsx', ...args], { env: { ...process.env, ...env } });

test('the demo tells its story', async () => {
  const { stdout } = await tsx(['dev/demo.ts'], {
    DATABASE_URL: postgresUrl(),
    KAFKA_BROKERS: inject('brokers').join(),
  });
  expect(stdout).toMatch(/Each view shows the job held at its time.*Failures: 0\..*Cleaned up/s);
});

test('the import check refuses an import up the layers or between jobs', async () => {
  const folder = scratchFolder();
  for (const [from, to] of [
    ['log', 'schema'],
    ['joins', 'indexers'],
    ['store', 'log'],
  ]) {
    mkdirSync(join(folder, from));
    writeFileSync(join(folder, from, 'a.ts'), `import { b } from '../${to}/b.ts';`);
  }
  const { stderr } = await tsx(['dev/check-imports.ts', folder]).catch((error) => error);
  expect(stderr.trim().split('\n').sort()).toEqual([
    'joins/a.ts imports indexers/b.ts, which is not below it',
    'log/a.ts imports schema/b.ts, which is not below it',
  ]);
});

import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, inject, test } from 'vitest';
import { postgresUrl } from '../support/basics.ts';

const tsx = (args, env) =>
  promisify(execFile)(process.execPath, ['--import', 'tsx', ...args], { env: { ...process.env, ...env } });

test('the demo tells its story', async () => {
  const { stdout } = await tsx(['dev/demo.ts'], {
    DATABASE_URL: postgresUrl(),
    KAFKA_BROKERS: inject('brokers').join(),
  });
  expect(stdout).toMatch(/Each view shows the job held at its time.*Failures: 0\..*Cleaned up/s);
});

import { execFileSync } from 'node:child_process';
import { expect, onTestFinished, test } from 'vitest';
import { DEFAULT_TUNING, tuning } from '../../base/tuning.ts';
import { kafkaBrokers, openSearchUrl, postgresUrl } from '../support/servers.ts';
import { tune } from '../support/tuning.ts';

test('a quick test that asks for a server is told where it belongs', async () => {
  for (const addressOf of [kafkaBrokers, openSearchUrl, postgresUrl])
    await expect(addressOf()).rejects.toThrow('to a *.test.ts file');
});

test('a time-out that a test sets holds in its process and in a child, until the test ends', () => {
  // Callbacks run in reverse order, so this one runs after the values have been restored.
  onTestFinished(() => expect(tuning).toEqual(DEFAULT_TUNING));
  tune({ leaseTimeoutMs: 1234 });
  const script = "import('./base/tuning.ts').then(({ tuning }) => console.log(JSON.stringify(tuning)))";
  const inChild = JSON.parse(execFileSync(process.execPath, ['--import', 'tsx', '--eval', script]));
  for (const values of [tuning, inChild]) expect(values).toEqual({ ...DEFAULT_TUNING, leaseTimeoutMs: 1234 });
  expect(() => tune({ leaseTimeout: 1 })).toThrow('no value named leaseTimeout');
});

import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';

test('the lock file names no registry, so it works with any', () => {
  expect(readFileSync('package-lock.json', 'utf8')).not.toContain('"resolved"');
});

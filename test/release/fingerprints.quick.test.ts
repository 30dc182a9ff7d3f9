// These values are digests of object literals, so renaming or reordering a property changes them. A changed
// fingerprint or trait stops every running join, and a changed source has its LevelDB emptied and restored.
import { readFileSync } from 'node:fs';
import { beforeAll, describe, expect, test } from 'vitest';
import { RELEASES } from '../../dev/release.ts';
import { TODAY } from './command.ts';
import { pinnedPath, readPinned } from './pinned.ts';
import { readPlans } from './plans.ts';

describe.each(RELEASES)('release $version', (release) => {
  const pinned = readPinned(release, 'plans');
  let plans = {};
  beforeAll(async () => {
    plans = await readPlans(TODAY, readFileSync(pinnedPath(release, 'seed.sqlite.gz')));
  }, 120_000);

  test.each(Object.keys(pinned))('%s is stored as the release stored it', (name) => {
    expect(plans[name]).toEqual(pinned[name]);
  });
});

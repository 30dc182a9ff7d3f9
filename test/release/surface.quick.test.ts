// A later build may add to the public surface, and may not remove or rename any of it.
import { describe, expect, test } from 'vitest';
import { RELEASES } from '../../dev/release.ts';
import { TODAY } from './command.ts';
import { breaks } from './facts.ts';
import { readPinned } from './pinned.ts';
import { readCommands, readConfigKeys, readErrorCodes, readExports, readRoutes } from './surface.ts';

describe.each(RELEASES)('release $version', (release) => {
  test.each([
    ['exported value', 'exports', readExports],
    ['command, argument and flag', 'commands', readCommands],
    ['config key, with its forms and its default,', 'config', readConfigKeys],
    ['route, with its parameters, fields and refusals,', 'routes', readRoutes],
    ['error code', 'errors', readErrorCodes],
  ])('every %s is still there', { timeout: 120_000 }, async (_, name, read) => {
    expect(breaks(readPinned(release, name), await read(TODAY))).toEqual([]);
  });
});

test('an addition is no break, but a loss or a new demand is', () => {
  const pinned = { run: ['argument 1'], tail: ['argument 1', 'requires argument 1'] };
  expect(
    breaks(pinned, { run: ['argument 1', 'argument 2'], tail: ['argument 1'], get: ['requires argument 1'] }),
  ).toEqual([]);
  expect(breaks(pinned, { run: ['requires argument 1'] })).toEqual([
    'run has lost "argument 1"',
    'run requires argument 1',
    'tail is gone',
  ]);
});

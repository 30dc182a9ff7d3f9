import { describe, expect, test } from 'vitest';
import { override } from './override.ts';
import { readRegressionSeeds } from './regressions.ts';
import { runCommand } from './run-command.ts';

const RENEW = 'An edit that changes the order of steps gives seeds new meanings. Run `npm run simulate -- find-seeds`.';
const REPLAYED_RULE = 'ignore-the-cut';

const seeds = readRegressionSeeds();
const replayedSeed = seeds[REPLAYED_RULE];
const replayOptions = ['--focus', REPLAYED_RULE, '--break', REPLAYED_RULE, '--trace'];
const [regressions, replay] = await Promise.all([
  runCommand('regressions'),
  runCommand(replayedSeed, replayedSeed + 1, replayedSeed, ...replayOptions),
]);
if (regressions.code !== 0) throw new Error(regressions.stderr);
const outcomes = JSON.parse(regressions.stdout);

test('every rule has a regression seed', () => {
  expect(Object.keys(seeds), RENEW).toEqual(Object.keys(outcomes));
});

describe.each(Object.entries(seeds))('the regression seed of %s', (rule, seed) => {
  test('fails with the rule broken, with the problem that this should cause', () => {
    const { broken, expected } = outcomes[rule];
    expect(broken ?? 'it passes', RENEW).toMatch(new RegExp(expected));
  });

  test('passes with the rule whole', () => {
    const advice = `This is a fault. See it with \`npm run simulate -- ${seed} --focus ${rule} --trace\`.`;
    expect(outcomes[rule].whole, advice).toBeNull();
  });
});

test('a seed replays exactly, whatever ran before it and in any process', () => {
  const [, first, other, again] = replay.stdout.split(/^seed \d+\n/m);
  const traceIn = (output) => output.slice(0, output.search(/^seed \d+ fails/m));
  expect(replay.code, replay.stderr).toBe(1);
  expect(first, RENEW).toContain(`fails: ${outcomes[REPLAYED_RULE].broken}\n`);
  expect(traceIn(first).split('\n').length).toBeGreaterThan(500);
  expect(traceIn(other)).not.toBe(traceIn(first));
  expect(traceIn(again)).toBe(traceIn(first));
});

test('an override of a method that is gone throws, and names it', () => {
  class Renamed {}
  expect(() => override(Renamed.prototype, 'gone', () => undefined)).toThrow('Renamed has no method gone');
});

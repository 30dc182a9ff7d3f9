import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { BROKEN_RULES } from './broken-rules.ts';
import { STEP_FAULTS } from './network.ts';

/** Each has found a fault. `--break` with its name brings the fault back. */
const REGRESSIONS = {
  'trust-a-zombie': 192,
  'forget-the-standing-row': 2387,
  'hide-the-earlier-change': 722,
  'compact-the-output-at-once': 7567,
  'ends-before-the-cut': 19255,
};

/** In a process of its own, since a simulation takes over the clock. */
function simulate(...args) {
  const command = ['--import', 'tsx', 'test/simulation/main.ts', ...args.map(String)];
  return new Promise((resolve) =>
    execFile(process.execPath, command, { maxBuffer: 2 ** 28 }, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    ),
  );
}

test('after faults of every kind, all comes to equal its recomputation', { timeout: 600_000 }, async () => {
  const { code, stdout, stderr } = await simulate('1-200', ...Object.values(REGRESSIONS), '--json');
  expect(stdout, stderr).not.toBe('');
  const { seeds, failures, counts } = JSON.parse(stdout);
  expect({ code, failures }).toEqual({ code: 0, failures: [] });
  expect(seeds).toBeGreaterThanOrEqual(200);
  const faults = [...STEP_FAULTS, 'lose disk', 'lose power', 'stop cleanly', 'restart Postgres', 'hide a partition'];
  const work = ['records compacted', 'commits within a transaction', 'cutovers', 'cuts checked', 'exact events'];
  expect([...faults, ...work, 'watermarks checked'].filter((what) => !(counts[what] >= 10))).toEqual([]);
});

test('a broken rule is caught, and its seed replays exactly, whatever ran before it', async () => {
  const broken = ['--break', 'ignore-the-cut', '--trace', '--bail'];
  const found = await simulate('2-100', ...broken);
  const [, seed] = /^seed (\d+) fails: event \d+ has the /m.exec(found.stdout) ?? [];
  expect([found.code, seed]).toEqual([1, expect.any(String)]);
  const traceIn = ({ stdout }) => stdout.slice(stdout.indexOf(`seed ${seed}\n`), stdout.indexOf(`seed ${seed} fails`));
  const again = await simulate(...(seed === '2' ? [0] : []), seed, ...broken.slice(0, -1));
  expect(traceIn(found).split('\n').length).toBeGreaterThan(500);
  expect(traceIn(again)).toBe(traceIn(found));
});

test('the text of each rule that can be broken is still in the source', () => {
  const isGone = ([, { file, right }]) => readFileSync(file, 'utf8').split(right).length !== 2;
  expect(Object.entries(BROKEN_RULES).filter(isGone)).toEqual([]);
});

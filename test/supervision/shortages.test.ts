import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { smallDisk } from '../soak/small-disk.ts';
import { range } from '../support/basics.ts';
import { fillUsers, NO_DATABASE, newProject, USER_LOOKUP } from '../support/project.ts';
import { tune } from '../support/tuning.ts';
import { caughtUpProject, namesFound, postEvent, stateOf } from './support.ts';

const ONLY_EVENTS = { connectors: {}, joins: {} };
const STACK_LINE = /^\s+at /m;
const STOP_WITHIN_A_COMMIT = `
  const { DatabaseSync } = require('@photostructure/sqlite');
  const database = new DatabaseSync(process.argv[1], { timeout: 60000 });
  database.exec('BEGIN IMMEDIATE');
  process.kill(process.pid, 'SIGSTOP');
  database.exec('COMMIT');`;

test("a stopped process that holds the embedded log's lock is named, and search goes on", async () => {
  tune({ logLockWaitMs: 1000 });
  const project = await caughtUpProject();
  const url = await project.spawn(['run']).url();
  await expect.poll(() => stateOf(project, 'db')).toBe('running');
  const holder = spawn(process.execPath, ['-e', STOP_WITHIN_A_COMMIT, join(project.folder, '.evert/log/log.sqlite')]);
  onTestFinished(() => void holder.kill('SIGKILL'));
  const blocker = {
    code: 'LOG_UNREACHABLE',
    message: `process ${holder.pid}, which is stopped, holds the write lock of the embedded log`,
  };
  const log = await project.log();
  await expect
    .poll(() => log.blocker())
    .toMatchObject({ ...blocker, fix: `Resume it with \`kill -CONT ${holder.pid}\`.` });
  await fillUsers(project, 3, 3);
  expect(await (await postEvent(url, 1)).json()).toMatchObject({ error: blocker });
  expect((await fetch(`${url}/v1/health`)).status).toBe(200);
  expect(await namesFound(url)).toEqual(['user 1', 'user 2']);

  holder.kill('SIGCONT');
  await expect.poll(() => namesFound(url)).toHaveLength(3);
  expect((await postEvent(url, 2)).status).toBe(200);
  expect(log.blocker()).toBeUndefined();
});

test('a full disk is named to a sender of events, who can go on once there is room', async () => {
  const project = await newProject('embedded', ONLY_EVENTS, NO_DATABASE);
  const disk = await smallDisk(join(project.folder, '.evert'), 2 ** 24);
  onTestFinished(disk.remove);
  const url = await project.spawn(['run', '--config', project.configFile], { under: disk.enter }).url();
  expect((await postEvent(url, 1)).status).toBe(200);
  let hasRoom = false;
  const filling = disk.keepFullUntil(() => hasRoom);
  const refusal = { error: { code: 'DISK_FULL', message: 'the disk is full' } };
  await expect.poll(async () => (await postEvent(url, 2)).json()).toMatchObject(refusal);
  hasRoom = true;
  await filling;
  await expect.poll(async () => (await postEvent(url, 3)).status).toBe(200);
});

test('a lack of file handles is named, with the limit to raise', async () => {
  const joins = Object.fromEntries(range(32).map((n) => [`join-${n}`, { stream: 'events', lookup: USER_LOOKUP }]));
  const project = await newProject('embedded', { joins });
  const under = ['sh', '-c', 'ulimit -n 256; exec "$@"', 'sh'];
  const { code, stderr } = await project.spawn(['run', '--until-caught-up'], { under }).ended;
  expect([code, stderr]).toEqual([1, expect.stringMatching(/too many open files\n.*ulimit -n/)]);
  expect(stderr).not.toMatch(STACK_LINE);
});

test('an error that nothing catches ends the process without a stack trace, unless one is asked for', async () => {
  const project = await newProject('embedded', ONLY_EVENTS, NO_DATABASE);
  project.write('bug.cjs', `process.on('SIGUSR2', () => Promise.reject(new Error('a bug')));`);
  for (const EVERT_DEBUG of ['', '1']) {
    const running = project.spawn(['run'], { env: { EVERT_DEBUG, NODE_OPTIONS: '--require ./bug.cjs' } });
    await running.url();
    const { code, stderr } = await running.kill('SIGUSR2');
    expect([code, stderr]).toEqual([1, expect.stringContaining('evert: a bug\n')]);
    expect(STACK_LINE.test(stderr)).toBe(EVERT_DEBUG !== '');
  }
});

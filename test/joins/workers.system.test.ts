import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { pause } from '../../base/time.ts';
import { endOffsets } from '../../log/offsets.ts';
import { range } from '../support/basics.ts';
import { fillUsers, joined, newProject, USER_LOOKUP } from '../support/project.ts';

const tasksOf = (worker) => [...worker.stderr().matchAll(/runs tasks ([\d, ]+) of/g)].at(-1)?.[1].split(', ').length;
const startWorker = (project) => project.spawn(['run', 'enriched', '--listen', '127.0.0.1:0']);

async function metric(worker, name) {
  const text = await (await fetch(`${await worker.url()}/metrics`)).text();
  return text
    .split('\n')
    .filter((line) => line.startsWith(name))
    .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}

test('a worker reads only the tail on its own disk, and on an empty one restores, and resumes if cut short', async () => {
  const ROWS = 600_000;
  const joins = { enriched: { stream: 'events', lookup: USER_LOOKUP, cache: '2MB' } };
  const project = await newProject('kafka', { joins });
  await fillUsers(project, 1, ROWS);
  await project.catchUp('db');
  const isReady = async (worker) => (await fetch(`${await worker.url()}/v1/ready`)).ok;
  /** Gives the largest backlog that the worker reports until `isDone`. */
  const watch = async (worker, isDone) => {
    let most = 0;
    for (let left = 0; !(await isDone(left, most)); most = Math.max(most, left))
      left = await metric(worker, 'evert_join_restore_remaining');
    return most;
  };
  const first = startWorker(project);
  await watch(first, async (left, most) => left < Math.min(most, ROWS * 0.7));
  expect(await isReady(first)).toBe(false);
  await first.kill();
  const second = startWorker(project);
  expect(await watch(second, () => isReady(second))).toBeLessThan(ROWS * 0.7);
  await second.kill();

  await fillUsers(project, ROWS + 1, ROWS + 100);
  await project.produce([1, ROWS + 100].map((userId, n) => ({ n, userId, at: Date.now() + 5 })));
  await project.catchUp('db');
  const third = startWorker(project);
  expect(await watch(third, () => isReady(third))).toBeLessThan(200);
  await expect.poll(() => joined(project)).toEqual([1, ROWS + 100].map((id, n) => ({ n, name: `user ${id}` })));
  expect(await metric(third, 'evert_join_events_total{join="enriched",worker="0",outcome="joined"}')).toBe(2);
  await third.kill();
  rmSync(join(project.folder, '.evert'), { recursive: true });
  const fourth = startWorker(project);
  expect(await watch(fourth, () => isReady(fourth))).toBeGreaterThan(ROWS / 2);
});

test('a worker that is frozen past its session is fenced, and each event appears once', async () => {
  const project = await newProject('kafka', {
    joins: { enriched: { stream: 'events', lookup: USER_LOOKUP, standbys: 1 } },
  });
  await fillUsers(project, 0, 99);
  await project.catchUp();
  project.spawn(['run', 'db']);
  const frozen = startWorker(project);
  const other = startWorker(project);
  await expect.poll(() => [tasksOf(frozen), tasksOf(other)]).toEqual([2, 2]);
  expect(other.stderr()).toMatch(/keeps \d, \d warm/);
  let sent = 0;
  let isSending = true;
  const sending = project.use(async (evert) => {
    for (; isSending; sent += 50) {
      await evert.produce(
        'events',
        range(50).map((n) => ({ n: sent + n, userId: (sent + n) % 100, at: Date.now(), page: `${n}` })),
      );
      await pause(20);
    }
  });
  const log = await project.log();
  const reader = log.reader();
  const hasOpenTransaction = async (forMs) => {
    const topic = project.topic('_evert.progress.join.enriched');
    const [offset] = await endOffsets(log, topic);
    await pause(forMs);
    return (await reader.fetch([{ topic, partition: 0, offset }], 0))[0].readableEnd < offset;
  };
  // It runs in steps of about one request, until it is caught with its output written and its commit not yet made.
  const freeze = async () => {
    frozen.child.kill('SIGCONT');
    await pause(2);
    frozen.child.kill('SIGSTOP');
    return (await hasOpenTransaction(100)) && hasOpenTransaction(1500);
  };
  await expect.poll(freeze, { interval: 1, timeout: 80_000 }).toBe(true);
  await expect.poll(() => tasksOf(other)).toBe(4);
  const before = sent;
  await expect.poll(async () => (await project.status('enriched')).counts.joined).toBeGreaterThan(before);
  frozen.child.kill('SIGCONT');
  // After a long freeze its own time-outs fire before it reads the refusal.
  await expect.poll(frozen.stderr).toMatch(/this worker is fenced|no answer within/);
  await expect.poll(() => tasksOf(other)).toBe(2);
  isSending = false;
  await sending;
  await expect.poll(async () => (await project.status('enriched')).counts.joined).toBe(sent);
  expect(await joined(project)).toEqual(range(sent).map((n) => ({ n, name: `user ${n % 100}` })));
});

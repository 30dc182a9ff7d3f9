import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { crc32 } from '@node-rs/crc32';
import avro from 'avsc';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { DAY_MS, pause } from '../../base/time.ts';
import { endOffsets } from '../../log/offsets.ts';
import { range } from '../support/basics.ts';
import { batchesOf, hastenCompaction, LOG_KINDS, readAll } from '../support/logs.ts';
import { connector, EVENT_SCHEMA, EVENTS, joined, newProject, USER_LOOKUP } from '../support/project.ts';

afterEach(() => vi.useRealTimers());

const fillUsers = (project, from, to) =>
  project.sql(`INSERT INTO users SELECT id, 'user ' || id FROM generate_series(${from}, ${to}) id`);
const tasksOf = (worker) => [...worker.stderr().matchAll(/runs tasks ([\d, ]+) of/g)].at(-1)?.[1].split(', ').length;
const startWorker = (project) => project.spawn(['run', 'enriched', '--listen', '127.0.0.1:0']);

async function metric(worker, name) {
  const text = await (await fetch(`${await worker.url()}/metrics`)).text();
  return text
    .split('\n')
    .filter((line) => line.startsWith(name))
    .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}

describe.each(LOG_KINDS)('on the %s log', (kind) => {
  test.each([
    [6, 4],
    [10, 10],
  ])(
    'J4: a stream of %i partitions, hashed with CRC32, finds every row in a table of %i on two workers',
    async (streams, tables) => {
      const parts = {
        connectors: connector({ users: { partitions: tables } }),
        streams: { events: { ...EVENTS.events, key: 'userId', partitions: streams } },
      };
      const project = await newProject(kind, parts);
      await fillUsers(project, 0, 99);
      await project.catchUp();
      const running = project.spawn(['run', '--workers', '2']);
      await expect
        .poll(() => running.stderr().match(new RegExp(`tasks \\d(, \\d){${streams / 2 - 1}} of`, 'g'))?.length)
        .toBeGreaterThanOrEqual(2);
      const encode = (n) =>
        Buffer.concat([
          Buffer.of(0, 0, 0, 0, 1),
          avro.Type.forSchema(EVENT_SCHEMA).toBuffer({ n, userId: n, at: Date.now() }),
        ]);
      const log = await project.log();
      const records = range(100).map((n) => ({ partition: crc32(`${n}`) % streams, key: `${n}`, value: encode(n) }));
      for (const batch of batchesOf(project.topic('events'), records)) await log.append(batch);
      await expect.poll(() => joined(project)).toEqual(range(100).map((n) => ({ n, name: `user ${n}` })));
      expect(
        (await readAll(log, project.topic(`_evert.repartition.enriched.userid.${tables}`))).length,
      ).toBeGreaterThan(20);
    },
  );

  test('J9: a delete whose tombstone has expired is missed by neither a stored table nor an index', async () => {
    const indexes = { people: { from: 'users', fields: { name: 'text' } } };
    const project = await newProject(kind, {
      connectors: connector({ users: { partitions: 1, history: '1s' } }),
      indexes,
    });
    await fillUsers(project, 1, 2);
    await project.catchUp('db');
    // The table and the index were last in step eight days ago.
    vi.useFakeTimers({ toFake: ['Date'], now: Date.now() - 8 * DAY_MS, shouldAdvanceTime: true });
    await project.produce([{ n: 0, userId: 1, at: 0 }]);
    await project.catchUp('enriched', 'people');
    vi.useRealTimers();
    await project.sql('DELETE FROM users WHERE id = 1');
    const log = await project.log();
    const connecting = project.spawn(['run', 'db']);
    await expect.poll(connecting.stderr).toContain('streaming');
    const cleanup = { kind: 'compact', lagMs: 0, tombstoneMs: 0 };
    await log.ensureTopic(project.topic('users'), { partitions: 1, stamp: 'writer', cleanup });
    if (kind === 'kafka') await hastenCompaction(project.topic('users'));
    const keysLeft = async () => {
      await project.sql('UPDATE users SET city = now()');
      await log.maintain(new AbortController().signal);
      return new Set((await project.read('users')).map(({ key }) => key));
    };
    await expect.poll(keysLeft).toEqual(new Set('2'));
    await project.produce([{ n: 1, userId: 1, at: Date.now() }]);
    await project.catchUp('enriched', 'people');
    expect((await joined(project)).map(({ name }) => name)).toEqual(['user 1', null]);
    expect((await project.search('people', 'user')).hits.map(({ id }) => id)).toEqual(['2']);
    expect(project.lines.join()).toContain('restoring partition 0 of users: it is so far behind');
  });
});

test('J5: a worker reads only the tail on its own disk, and on an empty one restores, and resumes if cut short', async () => {
  const ROWS = 600_000;
  const joins = { enriched: { stream: 'events', lookup: USER_LOOKUP, cache: '2MB' } };
  const project = await newProject('kafka', { joins });
  await fillUsers(project, 1, ROWS);
  await project.catchUp('db');
  const isReady = async (worker) => (await fetch(`${await worker.url()}/v1/ready`)).ok;
  /** The most that the worker ever says it has left to read, until `isDone`. */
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

test('J6: a worker that is frozen past its session is fenced, and each event appears once', async () => {
  const project = await newProject('kafka', {
    joins: { enriched: { stream: 'events', lookup: USER_LOOKUP, standbys: 1 } },
  });
  await fillUsers(project, 0, 99);
  await project.catchUp();
  project.spawn(['run', 'db']);
  const [frozen, other] = [startWorker(project), startWorker(project)];
  await expect.poll(() => [tasksOf(frozen), tasksOf(other)]).toEqual([2, 2]);
  expect(other.stderr()).toMatch(/keeps \d, \d warm/);
  let [sent, isSending] = [0, true];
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

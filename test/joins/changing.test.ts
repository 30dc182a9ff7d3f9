import { describe, expect, test } from 'vitest';
import { DAY_MS } from '../../base/time.ts';
import { range } from '../support/basics.ts';
import { batchesOf, LOG_KINDS } from '../support/logs.ts';
import { EVENT_SCHEMA, EVENTS, joined, newProject, USER_LOOKUP } from '../support/project.ts';

const join = (more = {}) => ({ joins: { enriched: { stream: 'events', lookup: USER_LOOKUP, ...more } } });
const event = (n, at = Date.now()) => ({ n, userId: 1, at });

async function started(kind, parts) {
  const project = await newProject(kind, parts);
  await project.sql(`INSERT INTO users VALUES (1, 'A', 'Lagos')`);
  await project.catchUp();
  return project;
}

describe.each(LOG_KINDS)('on the %s log', (kind) => {
  test('added output goes on in place; anything else needs a version, and the old one can be dropped', async () => {
    const project = await started(kind);
    await project.produce([event(0)]);
    await project.catchUp();
    const lookup = { user: { ...USER_LOOKUP.user, fields: ['name', 'city'] }, again: USER_LOOKUP.user };
    project.configure(join({ lookup, select: ['*', 'n + 1 AS next'] }));
    await project.produce([event(1)]);
    await project.catchUp();
    const seen = async () =>
      (await project.read('enriched')).map(({ value }) => [value.n, value.user.city, value.next]);
    expect(await seen()).toEqual([
      [0, undefined, undefined],
      [1, 'Lagos', 2],
    ]);

    for (const change of [
      {},
      { lookup, select: ['*', 'n + 2 AS next'] },
      { lookup, select: ['*', 'n + 1 AS next'], where: 'n > 0' },
    ]) {
      project.configure(join(change));
      await expect(project.catchUp()).rejects.toMatchObject({
        code: 'JOIN_CHANGED',
        fix: expect.stringContaining('version: 2'),
      });
    }
    project.configure(join({ version: 2, where: 'n > 0' }));
    await project.catchUp();
    expect(await joined(project)).toEqual([{ n: 1, name: 'A' }]);
    expect((await project.json('join', 'list')).joins).toMatchObject([
      { version: 1, current: false, topic: project.topic('enriched'), counts: { joined: 2 } },
      { version: 2, current: true, topic: project.topic('enriched.v2'), counts: { joined: 1 } },
    ]);
    expect(await project.cli('join', 'drop', 'enriched', '--version', '2')).toMatchObject({ code: 1 });
    expect(await project.json('join', 'drop', 'enriched')).toEqual({ join: 'enriched', version: 1 });
    const log = await project.log();
    await expect.poll(() => log.ranges(project.topic('enriched'))).toBeUndefined();
    expect((await project.json('join', 'list')).joins).toMatchObject([{ version: 2 }]);
  });

  test('dead letters are listed, and go through once when their cause is fixed', async () => {
    const streams = { events: { ...EVENTS.events, format: 'json' } };
    const project = await started(kind, { streams, ...join({ select: ['*', '10 / n AS share'] }) });
    const values = [JSON.stringify({ userId: 1, at: Date.now() }), JSON.stringify(event(0)), '{"n": '];
    await (await project.log()).append(
      batchesOf(
        project.topic('events'),
        values.map((value) => ({ value })),
      )[0],
    );
    await project.catchUp();
    const letters = async () =>
      (await project.cli('dead-letters', 'list', 'enriched', '--json')).stdout
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line));
    const reasons = ['it has no field "n"', 'its SQL cannot be computed: division by zero', 'it is not JSON in UTF-8'];
    const expected = range(3).map((offset) => ({
      position: `${project.topic('events')}/0/${offset}`,
      reason: reasons[offset],
      value: btoa(values[offset]),
    }));
    expect(await letters()).toMatchObject(expected);

    project.write('event.avsc', {
      ...EVENT_SCHEMA,
      fields: EVENT_SCHEMA.fields.with(0, { name: 'n', type: 'int', default: 5 }),
    });
    expect(await project.json('dead-letters', 'retry', 'enriched')).toEqual({ retried: 3 });
    expect(await project.json('dead-letters', 'retry', 'enriched')).toEqual({ retried: 0 });
    await project.catchUp();
    expect(await project.read('enriched')).toMatchObject([
      { value: { n: 5, share: 2, user: { name: 'A' } }, headers: { 'evert.id': expected[0].position } },
    ]);
    expect(await letters()).toMatchObject(expected.slice(1));
  });
});

test('a new version starts where it is told, and warns of what lies before the history', async () => {
  const project = await started('embedded');
  const yesterday = Date.now() - DAY_MS;
  const now = await project.moment();
  await project.produce([event(0, yesterday), event(1, yesterday), event(2, now)]);
  const run = async (more) => {
    project.configure(join(more));
    project.lines.length = 0;
    await project.catchUp();
    return [
      (await joined(project)).map(({ n, name, miss }) => `${n} ${name ?? miss}`),
      project.lines.find((line) => line.includes('warning')),
    ];
  };
  const warning = expect.stringContaining('2 of its 3 events lie before the kept history');
  expect(await run({ version: 2 })).toEqual([['0 A', '1 A', '2 A'], warning]);
  expect(await run({ version: 3, beyondHistory: null })).toEqual([
    ['0 user:beyond-history', '1 user:beyond-history', '2 A'],
    warning,
  ]);
  await expect(run({ version: 4, beyondHistory: 'fail' })).rejects.toMatchObject({ code: 'BEYOND_HISTORY' });
  expect(await run({ version: 5, start: new Date(now).toISOString() })).toEqual([['2 A'], undefined]);
  expect(await run({ version: 6, start: 'latest' })).toEqual([[], undefined]);
  await project.produce([event(3)]);
  expect(await run({ version: 6, start: 'latest' })).toEqual([['3 A'], undefined]);
});

test('a running join outlives columns that it does not use', async () => {
  const project = await started('embedded');
  const running = project.spawn(['run']);
  for (const [n, change] of ['ADD COLUMN age int', 'DROP COLUMN city'].entries()) {
    await project.sql(`ALTER TABLE users ${change}; UPDATE users SET name = 'name ${n}'`);
    await project.produce([event(n, await project.moment())]);
    await expect.poll(() => joined(project)).toEqual(range(n + 1).map((n) => ({ n, name: `name ${n}` })));
  }
  expect(running.stderr()).not.toContain('restoring');
});

test("another team's deployment reads the table from the log, and check names what a change would break", async () => {
  const platform = await started('kafka', { joins: {} });
  const tables = { users: { topic: platform.topic('users') } };
  const indexes = { people: { from: 'users', fields: { city: 'text' } } };
  const product = await newProject('kafka', { connectors: {}, tables, indexes }, { database: platform.database });
  product.env.DATABASE_URL = undefined;
  await product.produce([event(0)]);
  await platform.catchUp();
  await product.catchUp();
  expect(await joined(product)).toEqual([{ n: 0, name: 'A' }]);
  expect((await product.search('people', 'lagos')).total).toBe(1);
  expect(await product.rows('users')).toEqual({ 1: { id: '1', name: 'A', city: 'Lagos' } });

  const failures = () => platform.use(async (evert) => (await evert.check()).findings.filter(({ ok }) => !ok));
  await platform.sql('ALTER TABLE users ADD COLUMN age int');
  expect(await failures()).toEqual([]);
  await platform.sql('ALTER TABLE users DROP COLUMN name, DROP COLUMN city');
  expect((await failures()).map(({ message }) => message).sort()).toEqual([
    `index people in namespace ${product.topic('').slice(0, -1)} reads ${platform.topic('users')}, which has lost the column city`,
    `join enriched in namespace ${product.topic('').slice(0, -1)} reads ${platform.topic('users')}, which has lost the column name`,
  ]);
});

test('with maxWait a join goes on without its connector, and says so on each event', async () => {
  const project = await started('embedded', join({ maxWait: '1s' }));
  await project.produce([event(0), event(1)]);
  await project.catchUp('enriched');
  expect(await joined(project)).toEqual(range(2).map((n) => ({ n, name: 'A', mark: 'user:stale' })));
  project.spawn(['run', 'db']);
  await expect.poll(async () => (await project.status('db')).state).toBe('running');
  project.configure(join({ maxWait: '1m' }));
  await project.produce([event(2)]);
  await project.catchUp('enriched');
  expect((await joined(project))[2]).toEqual({ n: 2, name: 'A' });
});

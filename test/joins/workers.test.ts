import { crc32 } from '@node-rs/crc32';
import avro from 'avsc';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { DAY_MS } from '../../base/time.ts';
import { range } from '../support/basics.ts';
import { batchesOf, hastenCompaction, LOG_KINDS, readAll } from '../support/logs.ts';
import { connector, EVENT_SCHEMA, EVENTS, fillUsers, joined, newProject } from '../support/project.ts';

afterEach(() => vi.useRealTimers());

describe.each(LOG_KINDS)('on the %s log', (kind) => {
  test.each([
    [6, 4],
    [10, 10],
  ])(
    'a stream of %i partitions, hashed with CRC32, finds every row in a table of %i on two workers',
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

  test('a delete whose tombstone has expired is missed by neither a stored table nor an index', async () => {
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

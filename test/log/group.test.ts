import { describe, expect, onTestFinished, test } from 'vitest';
import { assignTasks } from '../../log/assignment.ts';
import { range, scratchFolder, seeded, unique } from '../support/basics.ts';
import { batchesOf, LOG_KINDS, newTopic, openTestLog, valuesIn } from '../support/logs.ts';

const NOTHING = { standbys: 0, active: [], standby: [], stored: [] };

test('an assignment is even, moves no more tasks than it must, and gives a lost task to its standby', () => {
  const random = seeded(2);
  for (const _ of range(300)) {
    const tasks = 1 + random(40);
    const count = 2 + random(6);
    const assignTo = (names, before = new Map()) =>
      assignTasks(
        new Map(names.map((name) => [name, { ...NOTHING, standbys: 1, ...before.get(name), topics: { t: tasks } }])),
      );
    const names = range(count).map((number) => `w${number}`);
    const first = assignTo(names);
    const grown = assignTo([...names, 'new'], first);
    const shrunk = assignTo(names.slice(1), first);
    for (const assignments of [first, grown, shrunk]) {
      const activeTasks = [...assignments.values()].map(({ active }) => active);
      expect(activeTasks.flat().sort((a, b) => a - b)).toEqual(range(tasks));
      expect(
        Math.max(...activeTasks.map(({ length }) => length)) - Math.min(...activeTasks.map(({ length }) => length)),
      ).toBeLessThanOrEqual(1);
    }
    expect([...first.values()].flatMap(({ standby }) => standby).sort((a, b) => a - b)).toEqual(range(tasks));
    for (const name of names) expect(first.get(name).active).toEqual(expect.arrayContaining(grown.get(name).active));
    for (const name of names.slice(1))
      expect(shrunk.get(name).active).toEqual(expect.arrayContaining(first.get(name).active));
  }
  const subscriptions = { a: { active: [0], standby: [3] }, b: { active: [1], standby: [2] } };
  const assignments = assignTasks(
    new Map(Object.entries(subscriptions).map(([name, held]) => [name, { ...NOTHING, ...held, topics: { t: 4 } }])),
  );
  expect([...assignments.values()].map(({ active }) => active)).toEqual([
    [0, 3],
    [1, 2],
  ]);
});

describe.each(LOG_KINDS)('a group on the %s log', (kind) => {
  test('rebalances as members come and go, and refuses a commit from an older epoch', async () => {
    const log = await openTestLog(kind, { folder: scratchFolder() });
    const topic = await newTopic(log, { partitions: 4 });
    const name = unique('group');
    const [first, second] = ['a', 'b'].map((member) => log.group(name, `${name}.${member}`));
    onTestFinished(() => first.leave());
    const subscription = { ...NOTHING, topics: { [topic]: 4 } };
    const commit = (writer, value) =>
      writer.commit([], {
        topic,
        partition: 0,
        build: () => batchesOf(topic, [{ value }])[0].bytes,
        consumed: () => [{ topic, partition: 0, offset: 0 }],
      });
    const alone = await first.next(subscription);
    expect(alone.active).toEqual([0, 1, 2, 3]);
    await commit(alone.writer, 'alone');

    const joining = second.next(subscription);
    await expect.poll(() => alone.ending.aborted).toBe(true);
    const [kept, taken] = await Promise.all([first.next(subscription), joining]);
    expect([kept.active.length, [...kept.active, ...taken.active].sort()]).toEqual([2, [0, 1, 2, 3]]);
    await commit(taken.writer, 'shared');

    // Its writer's id is not opened again, so only the group can refuse it.
    await second.leave();
    await expect.poll(() => kept.ending.aborted).toBe(true);
    const again = await first.next(subscription);
    await expect(commit(taken.writer, 'late')).rejects.toMatchObject({ code: 'FENCED' });
    await commit(again.writer, 'again');
    // The refused transaction blocks no reader, long before it would run out of time.
    const reader = log.reader();
    const [{ end }] = await log.ranges(topic);
    const readableEnd = async () => (await reader.fetch([{ topic, partition: 0, offset: 0 }], 0))[0].readableEnd;
    await expect.poll(readableEnd, { timeout: 20_000 }).toBeGreaterThanOrEqual(end);
    expect([again.active.length, await valuesIn(log, topic)]).toEqual([4, ['alone', 'shared', 'again']]);
  });
});

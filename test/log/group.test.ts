import { describe, expect, onTestFinished, test } from 'vitest';
import { assignTasks } from '../../log/assignment.ts';
import { range, scratchFolder, seeded, unique } from '../support/basics.ts';
import { batchesOf, LOG_KINDS, newTopic, openTestLog, valuesIn } from '../support/logs.ts';

const NOTHING = { standbys: 0, active: [], standby: [], stored: [] };

test('a deal is even, moves no more tasks than it must, and gives a lost task to its standby', () => {
  const random = seeded(2);
  for (const _ of range(300)) {
    const [tasks, count] = [1 + random(40), 2 + random(6)];
    const dealTo = (names, before = new Map()) =>
      assignTasks(
        new Map(names.map((name) => [name, { ...NOTHING, standbys: 1, ...before.get(name), topics: { t: tasks } }])),
      );
    const names = range(count).map((number) => `w${number}`);
    const first = dealTo(names);
    const grown = dealTo([...names, 'new'], first);
    const shrunk = dealTo(names.slice(1), first);
    for (const shares of [first, grown, shrunk]) {
      const hands = [...shares.values()].map(({ active }) => active);
      expect(hands.flat().sort((a, b) => a - b)).toEqual(range(tasks));
      expect(
        Math.max(...hands.map(({ length }) => length)) - Math.min(...hands.map(({ length }) => length)),
      ).toBeLessThanOrEqual(1);
    }
    expect([...first.values()].flatMap(({ standby }) => standby).sort((a, b) => a - b)).toEqual(range(tasks));
    for (const name of names) expect(first.get(name).active).toEqual(expect.arrayContaining(grown.get(name).active));
    for (const name of names.slice(1))
      expect(shrunk.get(name).active).toEqual(expect.arrayContaining(first.get(name).active));
  }
  const offers = { a: { active: [0], standby: [3] }, b: { active: [1], standby: [2] } };
  const shares = assignTasks(
    new Map(Object.entries(offers).map(([name, held]) => [name, { ...NOTHING, ...held, topics: { t: 4 } }])),
  );
  expect([...shares.values()].map(({ active }) => active)).toEqual([
    [0, 3],
    [1, 2],
  ]);
});

describe.each(LOG_KINDS)('a group on the %s log', (kind) => {
  test('deals again as members come and go, and refuses a commit from an older term', async () => {
    const log = await openTestLog(kind, { folder: scratchFolder() });
    const [topic, name] = [await newTopic(log, { partitions: 4 }), unique('group')];
    const [first, second] = ['a', 'b'].map((member) => log.group(name, `${name}.${member}`));
    onTestFinished(() => first.leave());
    const offer = { ...NOTHING, topics: { [topic]: 4 } };
    const commit = (writer, value) =>
      writer.commit([], {
        topic,
        partition: 0,
        build: () => batchesOf(topic, [{ value }])[0].bytes,
        consumed: () => [{ topic, partition: 0, offset: 0 }],
      });
    const alone = await first.next(offer);
    expect(alone.active).toEqual([0, 1, 2, 3]);
    await commit(alone.writer, 'alone');

    const joining = second.next(offer);
    await expect.poll(() => alone.ending.aborted).toBe(true);
    const [kept, taken] = await Promise.all([first.next(offer), joining]);
    expect([kept.active.length, [...kept.active, ...taken.active].sort()]).toEqual([2, [0, 1, 2, 3]]);
    await commit(taken.writer, 'shared');

    // Its writer's id is not opened again, so only the group can refuse it.
    await second.leave();
    await expect.poll(() => kept.ending.aborted).toBe(true);
    const again = await first.next(offer);
    await expect(commit(taken.writer, 'late')).rejects.toMatchObject({ code: 'FENCED' });
    await commit(again.writer, 'again');
    // The refused transaction holds up nobody, long before it would run out of time.
    const [reader, [{ end }]] = [log.reader(), await log.ranges(topic)];
    const readableEnd = async () => (await reader.fetch([{ topic, partition: 0, offset: 0 }], 0))[0].readableEnd;
    await expect.poll(readableEnd, { timeout: 20_000 }).toBeGreaterThanOrEqual(end);
    expect([again.active.length, await valuesIn(log, topic)]).toEqual([4, ['alone', 'shared', 'again']]);
  });
});

import { describe, expect, onTestFinished, test } from 'vitest';
import { assignTasks } from '../../coordination/assignment.ts';
import { scratchFolder, unique } from '../support/basics.ts';
import { batchesOf, newTopic, openTestLog, valuesIn } from '../support/logs.ts';
import { tune } from '../support/tuning.ts';

const NOTHING = { standbys: 0, active: [], standby: [], stored: [] };

/** Each kind of log must pass these tests of its consumer groups. */
export function describeGroup(kind) {
  describe(`a group on the ${kind} log`, () => {
    test('rebalances as members come and go, and refuses a commit from an older epoch', async () => {
      const log = await openTestLog(kind, { folder: scratchFolder() });
      const topic = await newTopic(log, { partitions: 4 });
      const name = unique('group');
      const [first, second] = ['a', 'b'].map((member) => log.group(name, `${name}.${member}`, assignTasks));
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

    test("gives a lost member's tasks to the others once its session has run out", async () => {
      // A broker accepts no session under 6 s unless it is configured to.
      tune({ groupSessionMs: kind === 'kafka' ? 6000 : 2000 });
      const folder = scratchFolder();
      const log = await openTestLog(kind, { folder });
      const lostLog = await openTestLog(kind, { folder });
      const subscription = { ...NOTHING, topics: { [await newTopic(log, { partitions: 4 })]: 4 } };
      const name = unique('group');
      expect((await lostLog.group(name, `${name}.a`, assignTasks).next(subscription)).active).toEqual([0, 1, 2, 3]);
      lostLog.close();
      const survivor = log.group(name, `${name}.b`, assignTasks);
      onTestFinished(() => survivor.leave());
      await expect
        .poll(async () => (await survivor.next(subscription)).active, { interval: 500 })
        .toEqual([0, 1, 2, 3]);
    });
  });
}

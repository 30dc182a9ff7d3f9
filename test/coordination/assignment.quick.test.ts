import { expect, test } from 'vitest';
import { assignTasks } from '../../coordination/assignment.ts';
import { range, seeded } from '../support/basics.ts';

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

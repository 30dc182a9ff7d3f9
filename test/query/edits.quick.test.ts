import { expect, test } from 'vitest';
import { editsBetween } from '../../query/subscriptions/edits.ts';
import { range, seeded } from '../support/basics.ts';

test('edits turn any result into any other, and leave alone the rows that keep their order', () => {
  const random = seeded(1);
  for (const _ of range(2000)) {
    const [before, after] = range(2).map(() => range(random(9)).map(() => String(random(6))));
    const edited = editsBetween(before, after).reduce(
      (all, one) => all.toSpliced(one.at, one.remove, ...one.insert),
      before,
    );
    expect(edited).toEqual(after);
  }
  expect(editsBetween([...'abcd'], [...'dabc'])).toEqual([
    { at: 0, remove: 0, insert: ['d'] },
    { at: 4, remove: 1, insert: [] },
  ]);
  expect(editsBetween([...'abcd'], [...'axcd'])).toEqual([{ at: 1, remove: 1, insert: ['x'] }]);
});

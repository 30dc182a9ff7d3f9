import { expect, test } from 'vitest';
import { suggest } from '../../base/nearest.ts';

const NAMES = ['name', 'status', 'public.users', 'person_id'];

test.each([
  ['nmae', 'name'],
  ['STATS', 'status'],
  ['users', 'public.users'],
  ['personId', 'person_id'],
])('%s gets the advice %s', (typed, meant) => {
  expect(suggest(typed, NAMES)).toBe(`Did you mean "${meant}"? Valid here: ${NAMES.join(', ')}.`);
});

test.each(['remarks', 'note', 'x'])('%s is near no name, so it gets only the list', (typed) => {
  expect(suggest(typed, NAMES)).toBe(`Valid here: ${NAMES.join(', ')}.`);
});

test('a long list is cut short', () => {
  const names = Array.from({ length: 20 }, (_, number) => `field${number}`);
  expect(suggest('zzz', names)).toMatch(/^Valid here: field0, .*field11 and 8 more\.$/);
});

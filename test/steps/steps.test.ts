import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { withSteps } from './sample-steps.ts';

test('a step reads a table as it was at the time of the event, shows in the plan, and runs under evert test', async () => {
  const connectors = { db: { postgres: '${DATABASE_URL}', tables: { users: {} } } };
  const { project } = await withSteps({ run: ['clean', 'named'], tables: 'users' }, { connectors });
  const given = [
    { table: 'users', row: { id: 1, name: 'before' } },
    { table: 'users', row: { id: 1, name: 'after' }, at: 20 },
    ...[
      [30, 1],
      [10, 1],
      [10, 2],
      [10, null],
    ].map(([at, userId], n) => ({ stream: 'events', event: { n, at, userId } })),
  ];
  const out = ['after', 'before', null, null].map((note) => ({ note }));
  project.write('steps.test.yaml', stringify({ tests: [{ name: 'as of', given, expect: { out } }] }));
  expect(await project.cli('test')).toMatchObject({ code: 0, stdout: expect.stringContaining('1 of 1 test passed') });
  const { stdout } = await project.cli('plan');
  expect(stdout).toContain(
    'steps out: 3 tasks\n  read events\n  hold users whole\n  filter noBots\n  enrich loud\n  enrich named\n',
  );
});

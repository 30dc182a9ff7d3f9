import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { pages, withSteps } from './sample-steps.ts';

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

test('events that two sets of steps derive from one each get a document of their own', async () => {
  const { project } = await withSteps({});
  const common = { module: 'steps.ts', run: 'parents' };
  project.configure({
    steps: { first: { ...common, stream: 'events' }, second: { ...common, stream: 'first' } },
    indexes: { all: { from: 'second', fields: { page: 'keyword' } } },
  });
  await project.produce([{ n: 0, at: 0, page: 'a/b' }]);
  await project.catchUp();
  expect((await project.search('all', '')).hits.map(({ doc }) => doc.page).sort()).toEqual(['a', 'a', 'a/b']);
});

test('a throw, a loop and a misfit each make a dead letter that leaves no state, and a retry succeeds after a fix', async () => {
  const { project } = await withSteps({ run: ['numbered', 'echo', 'typo'], by: 'userId' });
  const events = pages('a', 'secret', 'echo', 'typo', 'b').map((event, n) => ({ ...event, n, at: n, userId: 1 }));
  await project.produce(events);
  await project.catchUp();
  const notes = async () => (await project.read('out')).map(({ value }) => value.note).sort();
  expect(await notes()).toEqual(['1', '2']);
  const { stdout } = await project.cli('dead-letters', 'list', 'out');
  expect(stdout).toContain('step numbered threw: cannot take secret');
  expect(stdout).toContain('in step echo, events are derived from one another more than 16 deep');
  expect(stdout).toContain('does not fit the schema: it has an unknown field "noet"');
  expect(project.lines.join()).toContain('went to');
  expect(project.lines.join()).not.toMatch(/secret|noet/);

  await project.cli('dead-letters', 'retry', 'out');
  await project.spawn(['run', '--until-caught-up'], { env: { STEP_IS_FIXED: '1' } }).ended;
  expect(await notes()).toEqual(['1', '2', '3']);
});

test("state outlasts an edit of the list, a fold's rows one of their schema, and a retry clears a timer's dead letter", async () => {
  const { project } = await withSteps({});
  const counts = [
    { name: 'page', type: 'string' },
    { name: 'visits', type: 'int' },
  ];
  for (const [run, field] of [
    ['numbered', 'old'],
    ['longer', 'new'],
  ]) {
    project.write('tally.avsc', {
      type: 'record',
      name: 'Tally',
      fields: [...counts, { name: field, type: 'string', default: field }],
    });
    const common = { stream: 'events', module: 'steps.ts', by: 'page', partitions: 3 };
    project.configure({
      steps: {
        out: { ...common, run: [run, 'alarm'], schema: 'noted.avsc' },
        tallies: { ...common, fold: 'tally', schema: 'tally.avsc' },
      },
    });
    await project.produce([{ n: 0, at: field === 'old' ? 0 : 10 }]);
    await project.catchUp();
  }
  expect((await project.read('out')).map(({ value }) => value.note)).toEqual(['1', '2']);
  expect(await project.rows('tallies')).toEqual({ home: { page: 'home', visits: 2, new: 'new' } });
  expect((await project.cli('dead-letters', 'list', 'out')).stdout).toContain('step alarm threw: rang');
  expect(await project.json('dead-letters', 'retry', 'out')).toEqual({ retried: 0 });
});

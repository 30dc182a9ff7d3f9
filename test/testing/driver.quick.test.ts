import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { createDriver } from '../../index.ts';
import { range } from '../support/basics.ts';
import { newProject } from '../support/project.ts';

const EXAMPLE = fileURLToPath(new URL('../../examples/linkedin-wvmp/evert.yaml', import.meta.url));

test('the driver gives each event the row of its time, in the order of sending', async () => {
  const driver = createDriver(EXAMPLE, { env: {} });
  for (const id of range(20)) driver.upsert('profiles', { id, title: `first ${id}` }, { at: 10 });
  driver.upsert('profiles', { id: 3, title: 'second' }, { at: 30 });
  driver.delete('profiles', { id: 4 }, { at: 30 });
  const views = [...range(20).map((id) => [id, 20]), [3, 30], [4, 40], [3, 5]];
  for (const [index, [viewerId, timestamp]] of views.entries()) {
    driver.send('page-views', { timestamp, viewerId, viewedProfileId: index, sessionId: '', source: '' });
  }
  expect(
    (await driver.drain('enriched-views')).map(({ value, headers }) => value.viewer?.title ?? headers['evert.miss']),
  ).toEqual([...range(20).map((id) => `first ${id}`), 'second', 'viewer:deleted', 'viewer:no-row']);
});

test("evert test passes the example's file, and shows where another differs, with no server", async () => {
  const project = await newProject('embedded', { log: { kafka: { brokers: '${UNSET}' } } });
  expect(await project.json('test', '--config', EXAMPLE)).toMatchObject({
    ok: true,
    tests: Array(4).fill({ ok: true }),
  });
  project.write(
    'wrong.test.yaml',
    `tests:
  - name: wrong
    given:
      - { table: users, at: 10, row: { id: 1, name: A } }
      - { stream: events, event: { n: 1, at: 20, userId: 1 } }
      - { stream: events, event: { n: 2, at: 5, userId: 1 } }
    expect:
      enriched: [{ userId: 1, at: 20, user: { name: B } }, { user: { name: A } }, { n: 3 }]`,
  );
  const { code, stdout } = await project.cli('test');
  expect([code, ...stdout.trimEnd().split('\n')]).toEqual([
    1,
    'FAILED  wrong.test.yaml: wrong',
    '  wrong.test.yaml:8:7: enriched, record 1: user.name: expected "B", found "A"',
    '  wrong.test.yaml:8:7: enriched, record 2: user: expected {"name":"A"}, found null (user:no-row)',
    '  wrong.test.yaml:8:7: enriched, record 3 is missing: expected {"n":3}',
    '0 of 1 test passed',
  ]);
});

test('evert explain names the version that held, or why there was none', async () => {
  const project = await newProject('embedded');
  await project.catchUp();
  const moments = [await project.moment()];
  for (const sql of [`INSERT INTO users VALUES (7, 'A')`, `UPDATE users SET name = 'B'`, 'DELETE FROM users']) {
    await project.sql(sql);
    moments.push(await project.moment());
  }
  await project.catchUp();
  const ask = (timeMs) => project.json('explain', 'enriched', '--key', '007', '--time', new Date(timeMs).toISOString());
  const answers = await Promise.all([...moments, Date.now() + 60_000, 1000].map(ask));
  expect(answers.map(({ outcome, row, mark }) => [outcome, row?.name ?? null, mark])).toEqual([
    ['no-row', null, null],
    ['found', 'A', null],
    ['found', 'B', null],
    ['deleted', null, null],
    ['waiting', null, null],
    ['found', 'A', 'unknown'],
  ]);
  const [from, until] = [answers[1].from, answers[1].until].map(Date.parse);
  expect([moments[0] < from, from < moments[1], moments[1] < until, until < moments[2]]).toEqual([
    true,
    true,
    true,
    true,
  ]);
  const { stdout, stderr } = await project.cli('explain', 'enriched', '--key', '7', '--log-format', 'json');
  expect([stdout, stderr]).toEqual([expect.stringContaining('no row: it was deleted at'), '']);
});

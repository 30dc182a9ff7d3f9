import { expect, test } from 'vitest';
import { newProject } from '../support/project.ts';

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

import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { connector, joined, newProject } from '../support/project.ts';

test('two deployments with the same names share a broker and a database without interfering', async () => {
  const first = await newProject('kafka');
  await first.sql(
    `CREATE TABLE staff (id bigint PRIMARY KEY, name text); INSERT INTO users VALUES (1, 'user'); INSERT INTO staff VALUES (1, 'staff')`,
  );
  const second = await newProject(
    'kafka',
    { connectors: connector({ users: { from: 'staff', partitions: 2 } }) },
    first,
  );
  await Promise.all([first.catchUp(), second.catchUp()]);
  await first.produce([{ n: 1, userId: 1, at: Date.now() }]);
  await second.produce([{ n: 2, userId: 1, at: Date.now() }]);
  await Promise.all([first.catchUp(), second.catchUp()]);
  expect([await joined(first), await joined(second)]).toEqual([[{ n: 1, name: 'user' }], [{ n: 2, name: 'staff' }]]);
  expect([...first.lines, ...second.lines].join()).not.toMatch(/standing by|again/);
});

test('a deployment does not take a slot that its log has no record of', async () => {
  const project = await newProject('embedded');
  await project.catchUp();
  rmSync(join(project.folder, '.evert'), { recursive: true });
  await expect(project.catchUp()).rejects.toMatchObject({ code: 'SLOT_TAKEN' });
});

test('a topic keeps its partition count', async () => {
  const project = await newProject('kafka');
  await project.catchUp();
  project.configure({ connectors: connector({ users: { partitions: 5 } }) });
  await expect(project.catchUp()).rejects.toMatchObject({
    code: 'TOPIC_MISMATCH',
    fix: expect.stringContaining('Set partitions: 4'),
  });
});

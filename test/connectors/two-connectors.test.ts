import { expect, test } from 'vitest';
import { BIG, ONLY_CAPTURE, tableRows } from '../support/capture.ts';
import { connector, newProject } from '../support/project.ts';

const NAMES = ['left_rows', 'right_rows'];

test('two connectors of one process each keep their own row while they wait for a mirror', async () => {
  const connectors = Object.fromEntries(NAMES.map((name) => [`${name}-db`, connector({ [name]: {} }).db]));
  const forEach = (sql) => NAMES.map(sql).join(';');
  const tables = forEach(
    (name) => `CREATE TABLE ${name} (id int PRIMARY KEY, v text, big text); INSERT INTO ${name} VALUES (1, '', ${BIG})`,
  );
  const project = await newProject('kafka', { ...ONLY_CAPTURE, connectors }, { tables });
  await project.catchUp();
  // Postgres does not send `big` with these, so each connector stops to read its topic back.
  await project.sql(forEach((name) => `UPDATE ${name} SET v = '${name}'`));
  await project.catchUp();
  for (const name of NAMES) expect(await project.rows(name)).toEqual(await tableRows(project, name));
});

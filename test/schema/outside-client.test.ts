import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { pythonWith } from '../../dev/python.ts';
import { startRunning } from '../support/capture.ts';
import { newProject } from '../support/project.ts';
import { kafkaBrokers } from '../support/servers.ts';

const SCRIPT = fileURLToPath(new URL('outside_client.py', import.meta.url));

test("Confluent's Python client reads and writes our topics through the built-in registry", {
  timeout: 240_000,
}, async () => {
  const { program, env } = pythonWith(['confluent-kafka[avro]==2.*']);
  const tables = `CREATE TABLE users (id bigint PRIMARY KEY, name text, born date, seen timestamptz, tags int[], paid numeric);
    INSERT INTO users VALUES (1, 'Zoë', '1990-02-03', '2024-05-06 07:08:09.123456Z', '{1,NULL}', 1.50)`;
  const project = await newProject('kafka', {}, { tables });
  await project.catchUp();
  await project.sql(`ALTER TABLE users ADD added boolean; INSERT INTO users (id, added) VALUES (2, true)`);
  const url = await (await startRunning(project)).url();
  const args = [SCRIPT, (await kafkaBrokers()).join(), url, project.topic('users'), '2', project.topic('events')];
  const { stdout } = await promisify(execFile)(program, args, { env });
  expect(JSON.parse(stdout)).toEqual({
    1: {
      id: 1,
      name: 'Zoë',
      born: '1990-02-03',
      seen: '2024-05-06 07:08:09.123456+00:00',
      tags: [1, null],
      paid: '1.50',
    },
    2: { id: 2, name: null, born: null, seen: null, tags: null, paid: null, added: true },
  });
  await expect
    .poll(() => project.read('enriched'))
    .toMatchObject([{ value: { page: 'from python', user: { name: 'Zoë' } } }]);
});

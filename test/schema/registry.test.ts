import { SchemaRegistry } from '@kafkajs/confluent-schema-registry';
import { expect, test } from 'vitest';
import { readAll, stockClient } from '../support/logs.ts';
import { EVENT_SCHEMA, joined, newProject } from '../support/project.ts';
import { describeRegistry, servedRegistry } from './registry-suite.ts';

describeRegistry('kafka');

test("with an outside registry, the library's own codec writes events for a join and reads its output", async () => {
  const url = await servedRegistry();
  const project = await newProject('kafka', { registry: { url } });
  await project.sql(`INSERT INTO users VALUES (1, 'Ada')`);
  await project.catchUp();
  const client = new SchemaRegistry({ host: url });
  const { id } = await client.register(
    { type: 'AVRO', schema: JSON.stringify(EVENT_SCHEMA) },
    { subject: `${project.topic('events')}-value` },
  );
  const event = { n: 1, at: Date.now(), userId: 1, page: 'home' };
  await (await stockClient('producer')).send({
    topic: project.topic('events'),
    messages: [{ value: await client.encode(id, event) }],
  });
  await project.catchUp();
  expect(await joined(project)).toEqual([{ n: 1, name: 'Ada' }]);
  const [output] = await readAll(await project.log(), project.topic('enriched'), undefined, 'hex');
  expect(await client.decode(Buffer.from(output.value, 'hex'))).toEqual({ ...event, user: { name: 'Ada' } });
});

// Events that are posted over HTTP, until they are durable on the broker.

import { strict as assert } from 'node:assert';
import { randomUUID } from 'node:crypto';
import { request } from 'undici';
import { Generator } from '../examples/linkedin-wvmp/generate.ts';
import { RecordCursor } from '../log/record-cursor.ts';
import { scanAll } from '../log/scan.ts';
import { type Bench, PAGE_VIEW_SCHEMA } from './bench.ts';
import type { Report } from './report.ts';
import { inRounds } from './rounds.ts';
import type { Sample } from './subject.ts';

const BATCH_EVENTS = 1000;
const CLIENTS = 16;

async function postAll(url: string, bodies: Iterable<Buffer>, isKeyed: boolean): Promise<void> {
  for (const body of bodies) {
    const headers = { 'content-type': 'application/x-ndjson', 'idempotency-key': isKeyed ? randomUUID() : undefined };
    const answer = await request(`${url}/v1/streams/views`, { method: 'POST', body, headers });
    assert.deepEqual(await answer.body.json(), { events: BATCH_EVENTS, duplicate: false });
  }
}

async function timePosts(bench: Bench, bodies: readonly Buffer[], isKeyed: boolean): Promise<Sample> {
  const project = await bench.project({
    streams: { views: { schema: PAGE_VIEW_SCHEMA, key: 'viewerId', partitions: 8 } },
  });
  const subject = project.run();
  const [, url = ''] = await subject.printed(/listening on (\S+)\n/);
  const send = async (some: readonly Buffer[]): Promise<number> => {
    const shared = some.values();
    await Promise.all(Array.from({ length: CLIENTS }, () => postAll(url, shared, isKeyed)));
    return some.length * BATCH_EVENTS;
  };
  const warmUp = await send(bodies.slice(0, bodies.length / 10));
  const stop = subject.clock();
  const sent = await send(bodies);
  const sample = stop(sent);
  await subject.stop('SIGTERM');
  let stored = 0;
  for await (const fetched of scanAll(bench.log, project.topic('views')))
    for (const record = new RecordCursor(fetched); record.next(); ) stored++;
  assert.equal(stored, warmUp + sent);
  await project.remove();
  return sample;
}

export async function ingest(bench: Bench, report: Report): Promise<void> {
  const generator = new Generator(5);
  const line = (): string => JSON.stringify(generator.view(1e6, Date.now()));
  const bodies = Array.from({ length: bench.sized(1e6) / BATCH_EVENTS }, () =>
    Buffer.from(Array.from({ length: BATCH_EVENTS }, line).join('\n')),
  );
  const contenders = {
    'with no key': () => timePosts(bench, bodies, false),
    'with an Idempotency-Key': () => timePosts(bench, bodies, true),
  };
  for (const [name, samples] of await inRounds(bench, 'ingest', contenders)) report.cost(`ingest: ${name}`, samples);
}

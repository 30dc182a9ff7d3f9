import { once } from 'node:events';
import { request } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { listen } from '../../server/http.ts';
import { range } from '../support/basics.ts';
import { tune } from '../support/tuning.ts';

const MIB = 2 ** 20;
const JSON_TYPE = { 'content-type': 'application/json' };

async function echoServer() {
  const route = { method: 'POST', path: '/', handle: async ({ body }) => (await body()).length };
  const server = await listen({ address: { host: '127.0.0.1', port: 0 }, tokens: [] }, [route], () => {});
  onTestFinished(server.close);
  const stall = () => {
    const sending = request(server.url, { method: 'POST', headers: { ...JSON_TYPE, 'content-length': MIB } });
    sending.on('error', () => undefined).write(Buffer.alloc(MIB - 1, ' '));
    onTestFinished(() => void sending.destroy());
    return sending;
  };
  const post = async (length) =>
    (await fetch(server.url, { method: 'POST', headers: JSON_TYPE, body: JSON.stringify('x'.repeat(length)) })).status;
  return { stall, post };
}

test('a body that stands still gets a 408, and its connection is closed', async () => {
  tune({ uploadSilenceMs: 200 });
  const sending = (await echoServer()).stall();
  const [response] = await once(sending, 'response');
  expect([response.statusCode, response.headers.connection]).toEqual([408, 'close']);
});

test('stalled bodies that fill the memory keep out no small body, and give way to a large one', async () => {
  tune({ uploadSilenceMs: 600_000 });
  const { stall, post } = await echoServer();
  const answers = [];
  for (const _ of range(66)) stall().on('response', ({ statusCode }) => answers.push(statusCode));
  await expect.poll(() => answers).toContain(429);
  expect(await post(1000)).toBe(200);
  await expect.poll(() => post(MIB - 2)).toBe(200);
});

import { once } from 'node:events';
import { get } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { listen } from '../../server/http.ts';
import { jsonBody } from '../../server/json-body.ts';
import { range } from '../support/basics.ts';

test('large answers give way while 64 MB are unread, and small ones do not', async () => {
  const route = {
    method: 'GET',
    path: '/:bytes',
    response: 'text/plain',
    handle: ({ params }) => 'x'.repeat(params.bytes),
  };
  const server = await listen({ address: { host: '127.0.0.1', port: 0 }, tokens: [] }, [route], () => {});
  onTestFinished(server.close);
  const ask = async (bytes) => (await once(get(`${server.url}/${bytes}`), 'response'))[0];
  const statusOf = async (bytes) => (await ask(bytes)).resume().statusCode;
  const unread = await Promise.all(range(2).map(() => ask(2 ** 25)));
  expect([await statusOf(2 ** 20), await statusOf(1000)]).toEqual([429, 200]);
  unread[0].resume();
  await expect.poll(() => statusOf(2 ** 20)).toBe(200);
  const another = await ask(2 ** 25);
  expect([another.statusCode, await statusOf(2 ** 20)]).toEqual([200, 429]);
  another.destroy();
  await expect.poll(() => statusOf(2 ** 20)).toBe(200);
});

test('an answer that is sent in pieces is the same JSON', () => {
  const rows = [undefined, ...range(5000).map((n) => ({ n, text: 'é"😀'.repeat(9) }))];
  for (const value of [{ gone: undefined, rows, none: [], at: new Date(0) }, {}, [1], new Date(0), null])
    expect([jsonBody(value)].flat().join('')).toBe(JSON.stringify(value));
});

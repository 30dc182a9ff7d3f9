import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { OutsideRegistry } from '../../schema/outside-registry.ts';
import { servedRegistry } from './registry-suite.ts';

const record = (name, fields) =>
  JSON.stringify({ type: 'record', name, fields: Object.entries(fields).map(([name, type]) => ({ name, type })) });
const refer = (...subjects) => subjects.map((subject) => ({ name: subject, subject, version: 1 }));

/** A registry that answers with these bodies, by path. */
async function registryOf(bodies) {
  const server = createServer((request, response) => {
    const body = bodies[request.url];
    response.writeHead(body ? 200 : 404, { 'content-type': 'application/json' });
    response.end(JSON.stringify(body ?? { error_code: 40401, message: 'not found' }));
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return new OutsideRegistry({ url: `http://127.0.0.1:${server.address().port}` });
}

test('a schema is read with the types that it refers to, also through others and more than once', async () => {
  const registry = await registryOf({
    '/schemas/ids/1': {
      schema: record('shop.Order', { currency: 'money.Currency', price: 'money.Price', tip: ['null', 'money.Price'] }),
      references: refer('price', 'currency'),
    },
    '/subjects/price/versions/1': {
      schema: record('money.Price', { cents: 'int', currency: 'Currency' }),
      references: refer('currency'),
    },
    '/subjects/currency/versions/1': {
      schema: JSON.stringify({ type: 'enum', name: 'Currency', namespace: 'money', symbols: ['EUR', 'USD'] }),
    },
    '/schemas/ids/2': { schema: record('R', { a: 'Gone' }), references: refer('gone') },
    '/schemas/ids/3': { schema: 'syntax = "proto3";', schemaType: 'PROTOBUF' },
  });
  const order = (await registry.find(1)).codec.fromBuffer(Buffer.of(2, 14, 0, 0));
  expect(order).toEqual({ currency: 'USD', price: { cents: 7, currency: 'EUR' }, tip: null });
  await expect(registry.find(2)).rejects.toThrow('version 1 of gone, which the registry does not have');
  await expect(registry.find(3)).rejects.toThrow('its type is PROTOBUF');
});

test('the built-in registry takes a schema with references', async () => {
  const url = await servedRegistry();
  const register = async (subject, body) => {
    const headers = { 'content-type': 'application/json' };
    const response = await fetch(`${url}/subjects/${subject}/versions`, {
      method: 'POST',
      headers,
      body: JSON.stringify(body),
    });
    return response.json();
  };
  await register('price', { schema: record('money.Price', { cents: 'int' }) });
  const { id } = await register('order', {
    schema: record('Order', { price: 'money.Price' }),
    references: refer('price'),
  });
  const { codec } = await new OutsideRegistry({ url }).find(id);
  expect(codec.fromBuffer(Buffer.of(14))).toEqual({ price: { cents: 7 } });
});

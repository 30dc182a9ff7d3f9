import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createDriver } from '../../index.ts';
import { scratchFolder } from '../support/basics.ts';

function driverFor(lookup, users, more = {}) {
  const folder = scratchFolder();
  const fields = [
    { name: 'email', type: 'string' },
    { name: 'size', type: 'double', default: 0 },
  ];
  writeFileSync(join(folder, 'event.avsc'), JSON.stringify({ type: 'record', name: 'Event', fields }));
  const config = {
    connectors: { db: { postgres: 'postgres://localhost/db', tables: { users: { partitions: 4 } } } },
    streams: { events: { schema: 'event.avsc', partitions: 1 } },
    joins: { enriched: { stream: 'events', lookup: { user: { table: 'users', fields: '*', ...lookup } }, ...more } },
  };
  writeFileSync(join(folder, 'evert.yaml'), JSON.stringify(config));
  return createDriver(join(folder, 'evert.yaml'), { env: {}, tables: { users } });
}

const usersAndMarks = async (driver) =>
  (await driver.drain('enriched')).map(({ value, headers }) => [value.user?.id, headers['evert.mark']]);

test('of several rows with one value of by, an event gets the lowest key whichever came first, and a mark', async () => {
  const driver = driverFor({ on: 'email', by: 'email' }, { columns: { email: 'citext' } });
  for (const [at, id] of [30, 9, 10, 200].entries()) driver.upsert('users', { id, email: 'Ann' }, { at });
  for (const [at, id] of [200, 10, 9, 30].entries()) driver.upsert('users', { id: 1000 + id, email: 'Bo' }, { at });
  driver.delete('users', { id: 9 }, { at: 20 });
  driver.send('events', { email: 'ann' }, { at: 0 });
  driver.send('events', { email: 'ann' }, { at: 10 });
  driver.send('events', { email: 'bo' }, { at: 10 });
  driver.send('events', { email: 'ann' }, { at: 20 });
  expect(await usersAndMarks(driver)).toEqual([
    ['30', undefined],
    ['9', 'user:ambiguous'],
    ['1009', 'user:ambiguous'],
    ['10', 'user:ambiguous'],
  ]);
});

test('lookahead finds a key that comes back in another spelling', async () => {
  const driver = driverFor({ on: 'email', lookahead: '10ms' }, { columns: { id: 'citext' } });
  driver.upsert('users', { id: 'ann' }, { at: 1 });
  driver.delete('users', { id: 'ann' }, { at: 2 });
  driver.upsert('users', { id: 'Ann' }, { at: 30 });
  for (const at of [1, 5, 25]) driver.send('events', { email: 'ANN' }, { at });
  expect(await usersAndMarks(driver)).toEqual([
    ['ann', undefined],
    [undefined, undefined],
    ['Ann', 'user:lookahead'],
  ]);
});

test('described columns hold values as Postgres stores them, also in a key of several', async () => {
  const columns = { id: 'char(4)', price: 'numeric(5,2)', level: 'enum(low, medium, high)' };
  const where = `"user".level <= 'medium'`;
  const driver = driverFor({ on: ['email', 'size'] }, { key: ['id', 'price'], columns }, { where });
  driver.upsert('users', { id: 'a', price: 9.5, level: 'low' });
  driver.upsert('users', { id: 'a', price: 7, level: 'high' });
  for (const size of [9.5, 7]) driver.send('events', { email: 'a', size });
  expect((await driver.drain('enriched')).map(({ value }) => value.user)).toEqual([
    { id: 'a   ', price: '9.50', level: 'low' },
  ]);
  driver.upsert('users', { id: 'a', price: 1000 });
  await expect(driver.drain('enriched')).rejects.toThrow(
    'column price of users has a value that is not a valid numeric',
  );
});

test('a key that Postgres cannot compare with the field is refused with both types', async () => {
  const driver = driverFor({ on: 'size' }, { columns: { id: 'inet' } });
  await expect(driver.drain('enriched')).rejects.toThrow(/size is of type double precision.* the inet users.id/);
});

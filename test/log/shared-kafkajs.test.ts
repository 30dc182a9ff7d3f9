// Evert is imported only within the test, because a module could change kafkajs as it loads.

import { createRequire } from 'node:module';
import { dirname, relative } from 'node:path';
import { types } from 'node:util';
import { globSync } from 'tinyglobby';
import { expect, test } from 'vitest';
import { assignTasks } from '../../coordination/assignment.ts';

const require = createRequire(import.meta.url);
const KAFKAJS = dirname(require.resolve('kafkajs'));

/** Every value that can be reached from a module of kafkajs, by its path: tables, codecs, classes and prototypes. */
function sharedState() {
  const values = new Map();
  const visited = new Set();
  const visit = (path, value) => {
    values.set(path, value);
    if (Object(value) !== value || visited.has(value)) return;
    visited.add(value);
    values.set(`${path}.__proto__`, Object.getPrototypeOf(value));
    if (types.isMap(value) || types.isSet(value)) values.set(`${path}.size`, value.size);
    for (const key of Reflect.ownKeys(value)) {
      const property = Object.getOwnPropertyDescriptor(value, key);
      visit(`${path}.${String(key)}`, property.get ?? property.value);
    }
  };
  const files = globSync(['index.js', 'src/**/*.js'], { cwd: KAFKAJS, absolute: true }).sort();
  const modules = files.map((file) => [relative(KAFKAJS, file), require(file)]);
  for (const [name, exported] of modules) visit(name, exported);
  for (const [name, value] of Object.entries(process.env)) values.set(`process.env.${name}`, value);
  return values;
}

test("a host program's kafkajs is the same after Evert has used Kafka", async () => {
  const before = sharedState();
  for (const path of [
    'index.js.CompressionCodecs.1',
    'src/network/requestQueue/index.js.prototype.scheduleCheckPendingRequests',
    'src/protocol/requests/fetch/index.js.protocol',
    'src/protocol/requests/index.js.lookup',
  ])
    expect(before.get(path), path).toBeTypeOf('function');

  await import('../../index.ts');
  const { unique } = await import('../support/basics.ts');
  const { batchesOf, newTopic, openTestLog, valuesIn } = await import('../support/logs.ts');
  const log = await openTestLog('kafka', { compression: 'lz4' });
  const topic = await newTopic(log);
  const group = log.group(unique('group'), unique('member'), assignTasks);
  const { writer } = await group.next({ topics: { [topic]: 1 }, standbys: 0, active: [], standby: [], stored: [] });
  const value = 'long enough to be compressed '.repeat(100);
  await writer.commit([], {
    topic,
    partition: 0,
    build: () => batchesOf(topic, [{ value }])[0].bytes,
    consumed: () => [{ topic, partition: 0, offset: 0 }],
  });
  expect(await valuesIn(log, topic)).toEqual([value]);
  await group.leave();

  const after = sharedState();
  const paths = new Set([...before.keys(), ...after.keys()]);
  const hasChanged = (path) => before.has(path) !== after.has(path) || !Object.is(before.get(path), after.get(path));
  expect([...paths].filter(hasChanged)).toEqual([]);
});

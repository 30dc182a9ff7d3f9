import { readFileSync } from 'node:fs';
import { globSync } from 'tinyglobby';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { z } from 'zod';
import { mainFile } from '../../config/file-format.ts';

const schema = z.fromJSONSchema(JSON.parse(readFileSync('dist/evert.schema.json', 'utf8')));

test.each(globSync(['examples/*/evert.yaml', 'deploy/evert.yaml']))('the JSON Schema takes %s', (path) => {
  expect(schema.safeParse(parse(readFileSync(path, 'utf8'))).error).toBeUndefined();
});

test.each([
  ['connectors: { db: { postgres: "postgres://", tables: { a: , b: { changes: edits, columns: "x, y" } } } }', true],
  ['log: { kafka: { brokers: "a:1", tls: true, compression: lz4 } }', true],
  ['server: { listen: 7400 }\nstreams:', true],
  ['indexes: { a: { from: b, fields: { c: text, d: { type: keyword, facet: yes } } } }', true],
  ['connector: {}', false],
  ['connectors: { db: { tables: {} } }', false],
  ['streams: { a: { schema: b, partitions: 1025 } }', false],
  ['streams: { a: { schema: b, format: xml } }', false],
  ['joins: { a: { lookup: { b: { feilds: [c] } } } }', false],
  ['indexes: { a: { from: b, fields: { c: { type: txt } } } }', false],
])('the JSON Schema agrees with Evert on %s', (yaml, isValid) => {
  expect([schema, mainFile].map((format) => format.safeParse(parse(yaml)).success)).toEqual([isValid, isValid]);
});

test('the JSON Schema takes a variable for a number or a choice', () => {
  const streams = { a: { schema: 'b', partitions: '${COUNT}', format: '${FORMAT}' } };
  expect(schema.safeParse({ streams }).error).toBeUndefined();
});

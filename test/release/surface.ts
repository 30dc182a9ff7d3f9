// Reads the parts of a build's public surface that need no server.
import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { globSync } from 'tinyglobby';
import { request } from 'undici';
import { beside, call, commandOf, inCopyOf } from './command.ts';
import { addSchema, addValue, Facts } from './facts.ts';

const runNode = async (...args) => JSON.parse((await promisify(execFile)(process.execPath, args)).stdout);

export async function readExports(build) {
  const { exports, bin } = JSON.parse(readFileSync(join(build, 'package.json'), 'utf8'));
  const script = `const library = await import(process.argv[1]);
    console.log(JSON.stringify(Object.entries(library).map(([name, value]) => [name, [typeof value]])));`;
  const library = pathToFileURL(join(build, exports['.'].default)).href;
  const values = await runNode('--input-type=module', '--eval', script, library);
  return { ...Object.fromEntries(values), 'package.json bin': Object.entries(bin).map((pair) => pair.join(' at ')) };
}

function addOption(facts, command, text) {
  const [, short, long, value, description] = /^(?:(-\w), )?(--[\w-]+)( [<[]\S+)?(.*)$/.exec(text);
  if (long === '--help') return;
  const choices = /choices: ("[^"]*"(?:, "[^"]*")*)/.exec(description)?.[1];
  const known = [
    value ? 'takes a value' : 'takes no value',
    short,
    ...JSON.parse(`[${choices ?? ''}]`).map((choice) => `=${choice}`),
    /default: "([^"]*)"/.exec(description)?.[1].replace(/^/, 'default '),
    /env: \w+/.exec(description)?.[0].replace(':', ''),
  ];
  facts.add(`${command} ${long}`, ...known.filter(Boolean));
}

export async function readCommands(build) {
  const facts = new Facts();
  for (const [command, help] of Object.entries(
    await runNode(beside('print-help.mjs'), join(build, 'dist/cli/main.js')),
  )) {
    facts.add(command);
    const usage = help.split('\n')[0].match(/[<[](?!options]|command])\S+/g) ?? [];
    for (const [index, argument] of usage.entries()) {
      facts.add(command, `argument ${index + 1}`);
      if (argument.startsWith('<')) facts.add(command, `requires argument ${index + 1}`);
      if (argument.includes('...')) facts.add(command, 'any number of arguments');
    }
    const options = help.split('\nOptions:\n')[1].split('\n\n')[0];
    for (const option of options.split(/\n(?= {2}-)/)) addOption(facts, command, option.trim().replace(/\s+/g, ' '));
  }
  return facts.toJSON();
}

export async function readConfigKeys(build) {
  const facts = new Facts();
  addSchema(facts, 'config', JSON.parse(readFileSync(join(build, 'dist/evert.schema.json'), 'utf8')), {
    side: 'takes',
  });
  return facts.toJSON();
}

/** Every text in capitals that the build holds. pin.ts keeps those that the release's manual lists as error codes. */
export async function readErrorCodes(build) {
  const code = globSync('dist/**/*.js', { cwd: build, absolute: true }).map((file) => readFileSync(file, 'utf8'));
  return Object.fromEntries([...code.join().matchAll(/"([A-Z_]+)"/g)].map(([, word]) => [word, []]));
}

function addOperation(facts, route, { security = [], parameters = [], requestBody, responses }, root) {
  facts.add(
    route,
    `needs ${security.flatMap(Object.values).map((rights) => rights[0] ?? 'any token')[0] ?? 'nothing'}`,
  );
  for (const { name, in: place, required, schema } of parameters.filter((one) => one.in !== 'path')) {
    addSchema(facts, `${route} ${place} ${name}`, schema, { root, side: 'takes' });
    if (required) facts.add(route, `requires ${name}`);
  }
  for (const [side, { content = {} } = {}] of Object.entries({ takes: requestBody, gives: responses[200] }))
    for (const [type, { schema }] of Object.entries(content)) {
      facts.add(route, `${side} ${type.split(';')[0]}`);
      if (schema) addSchema(facts, `${route} ${side}`, schema, { root, side });
    }
}

async function addAnswer(facts, subject, url, { body, headers, method = body ? 'POST' : 'GET' } = {}) {
  const answer = await request(url, { method, body, headers: { 'content-type': 'application/json', ...headers } });
  const type = answer.headers['content-type'].split(';')[0];
  const text = await answer.body.text();
  facts.add(subject, `status ${answer.statusCode}`, type);
  if (type === 'application/json') addValue(facts, subject, JSON.parse(text));
}

const VISIT = JSON.stringify({ at: 0, userId: 1, ms: 1 });
const SCHEMA = JSON.stringify({ schema: '{"type":"record","name":"Empty","fields":[]}' });
const KEY = { 'idempotency-key': 'one' };

/** In order: the routes that the OpenAPI document leaves out or leaves open, and one request for each refusal. */
const REQUESTS = [
  ['the console', '/'],
  ['a page', '/pages/'],
  ['the module for pages', '/v1/client.js'],
  ['a batch', '/v1/streams/visits', { body: VISIT, headers: KEY }],
  ['a new schema', '/subjects/own/versions', { body: SCHEMA }],
  ['a known schema', '/subjects/own', { body: SCHEMA }],
  ['a schema by its id', '/schemas/ids/1'],
  ['the latest version', '/subjects/own/versions/latest'],
  ['a compatible schema', '/compatibility/subjects/own/versions/latest', { body: SCHEMA }],
  ['the level of compatibility', '/config'],
  ['an unknown subject', '/subjects/unknown/versions'],
  ['an unknown route', '/v1/unknown'],
  ['a wrong method', '/v1/query'],
  ['a subscription with no WebSocket', '/v1/subscribe'],
  ['a bad event', '/v1/streams/visits', { body: '{}' }],
  ['another batch with the same key', '/v1/streams/visits', { body: `[${VISIT},${VISIT}]`, headers: KEY }],
  ['a request from another site', '/v1/status', { headers: { 'sec-fetch-site': 'cross-site' } }],
  ['a request under another name', '/v1/status', { headers: { host: 'evert.invalid' } }],
];

export function readRoutes(build) {
  return inCopyOf('surface', async (folder) => {
    const facts = new Facts();
    const evert = commandOf(build, folder);
    await evert.serving(['-c', 'open.yaml'], async (url) => {
      const root = await call(`${url}/v1/openapi.json`);
      for (const [path, methods] of Object.entries(root.paths))
        for (const [method, operation] of Object.entries(methods))
          addOperation(facts, `${method.toUpperCase()} ${path}`, operation, root);
      for (const [subject, path, options] of REQUESTS) await addAnswer(facts, subject, url + path, options);
    });
    await evert.serving(['-c', 'guarded.yaml'], async (url) => {
      const headers = { authorization: 'Bearer a-token-for-this-test' };
      await addAnswer(facts, 'a request with no token', `${url}/v1/status`);
      await addAnswer(facts, 'a token without the right', `${url}/v1/streams/visits`, { body: VISIT, headers });
    });
    return facts.toJSON();
  });
}

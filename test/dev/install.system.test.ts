// The package as a stranger gets it: packed from a clean copy, and installed in an empty folder.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { newestNode } from '../../dev/node.ts';
import { createScratchDatabase } from '../../dev/scratch-database.ts';
import { freePort } from '../../dev/server-process.ts';
import { postgresUrl } from '../support/servers.ts';

const root = mkdtempSync(join(tmpdir(), 'evert-install-'));
const source = join(root, 'source');
const app = join(root, 'app');
const run = async (cwd, [program, ...args], env) =>
  (await promisify(execFile)(program, args, { cwd, env }).catch((error) => expect.fail(error.message + error.stdout)))
    .stdout;

const PROGRAM = `import { type SearchResult, open } from 'evert';
const evert = await open();
const found: SearchResult = await evert.search('users', 'ada');
// @ts-expect-error
found.noSuchField;
console.log(found.total);
evert.close();`;

beforeAll(async () => {
  const files = (await run('.', ['git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard'])).split('\0');
  for (const file of files.filter(existsSync)) cpSync(file, join(source, file));
  symlinkSync(resolve('node_modules'), join(source, 'node_modules'));
  const tarball = (await run(source, ['npm', 'pack', '--silent'])).trim();
  mkdirSync(app);
  writeFileSync(join(app, 'package.json'), '{ "type": "module" }');
  const options = ['--prefer-offline', '--no-audit', '--no-fund'];
  await run(app, ['npm', 'install', ...options, join(source, tarball), '@types/node@20']);
  rmSync(source, { recursive: true });
  writeFileSync(join(app, 'program.ts'), PROGRAM);
  await run(app, [
    resolve('node_modules/.bin/tsc'),
    '--strict',
    '--module',
    'nodenext',
    '--types',
    'node',
    'program.ts',
  ]);
}, 400_000);
afterAll(() => rmSync(root, { recursive: true }));

test.each([
  ['this Node', () => process.execPath],
  ['the newest LTS', newestNode],
])('installed from its tarball, it runs on %s', { timeout: 300_000 }, async (_, node) => {
  const { url, client, drop } = await createScratchDatabase(await postgresUrl());
  onTestFinished(drop);
  await client.query(
    `CREATE TABLE users (id int PRIMARY KEY, name text); INSERT INTO users VALUES (1, 'Ada'), (2, 'Bo')`,
  );
  const env = { PATH: [dirname(node()), join(app, 'node_modules/.bin')].join(delimiter), DATABASE_URL: url };
  rmSync(join(app, '.evert'), { recursive: true, force: true });
  expect(await run(app, ['evert', '--version'], env)).toBe(`${JSON.parse(readFileSync('package.json')).version}\n`);
  await run(app, ['evert', 'init', '--force'], env);
  const [, schema] = /^# yaml-language-server: \$schema=(\.\/.*)/.exec(readFileSync(join(app, 'evert.yaml'), 'utf8'));
  expect(JSON.parse(readFileSync(join(app, schema), 'utf8'))).toMatchObject({ title: 'evert.yaml' });

  const address = `127.0.0.1:${await freePort()}`;
  const running = spawn('evert', ['run', '--listen', address], { cwd: app, env });
  const ended = once(running, 'close');
  onTestFinished(() => running.kill('SIGKILL') && ended);
  let stderr = '';
  running.stderr.on('data', (chunk) => {
    stderr += chunk;
  });
  const get = (path) => fetch(new URL(path, `http://${address}`));
  await expect.poll(async () => (await get('/v1/ready')).ok).toBe(true);
  expect(JSON.parse(await run(app, ['evert', 'search', 'users', 'ada', '--json'], env)).hits).toEqual([
    { id: '1', doc: { name: 'Ada' } },
  ]);
  expect(await run(app, ['node', 'program.js'], env)).toBe('1\n');

  // Fetch the console's page, the files that it names, and the files that those import.
  const pages = new Set([`http://${address}/`]);
  for (const page of pages) {
    const response = await get(page);
    expect([page, response.status]).toEqual([page, 200]);
    for (const [, name] of (await response.text()).matchAll(/(?:src=|href=|from )["']([^"':]+\.(?:js|css))["']/g))
      pages.add(new URL(name, page).href);
  }
  expect(pages.size).toBeGreaterThan(5);
  running.kill('SIGTERM');
  expect([(await ended)[0], stderr]).toEqual([0, expect.not.stringMatching(/warning/i)]);
});

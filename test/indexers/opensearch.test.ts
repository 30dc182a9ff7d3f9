import { readFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { pause } from '../../base/time.ts';
import { startOwnOpenSearch } from '../../dev/opensearch.ts';
import { EngineBackend } from '../../indexers/backends/opensearch/engine-backend.ts';
import { range, scratchFolder, seeded } from '../support/basics.ts';
import { keepWriting, refusal } from '../support/capture.ts';
import { newCertificate } from '../support/certificate.ts';
import { engine, engineProxy, newIndexed } from '../support/indexes.ts';

const FIELDS = { name: 'keyword' };
const aliased = async (project) =>
  Object.keys(await engine('GET', `_alias/${project.topic('people')}`)).map(
    (name) => /\.(\d+)-\w+$/.exec(name)?.[1] ?? name,
  );

async function behindProxy(options) {
  const proxy = await engineProxy();
  const project = await newIndexed('opensearch', { fields: FIELDS }, { server: { opensearch: proxy.url }, ...options });
  await project.sql(`INSERT INTO users VALUES (1, 'a'), (2, 'b'), (3, 'c')`);
  await project.catchUp();
  return { proxy, project };
}

test('through a restart of the engine, deletes stay deleted and no offset moves', {
  timeout: 400_000,
}, async () => {
  const server = await startOwnOpenSearch();
  onTestFinished(server.stop);
  const backend = new EngineBackend({ name: 'own', url: server.address });
  onTestFinished(() => backend.close());
  const generation = { index: 'direct', number: 1, id: 'id', fields: [{ path: 'name', type: 'keyword' }] };
  const writer = await backend.open(generation, new AbortController().signal);
  const put = { id: 'gone', values: ['x'], partition: 0, offset: 5 };
  await writer.write([put, { ...put, values: null, offset: 10 }, { ...put, id: 'kept' }]);
  await writer.commit({ offsets: [11], ready: true, syncedAtMs: Date.now(), rejected: 0, rejects: [] });
  await backend.point(generation, { confirm: async () => undefined });
  await engine('POST', 'direct/_forcemerge?max_num_segments=1&flush=true', undefined, server.address);

  const project = await newIndexed('opensearch', { fields: FIELDS }, { server: { opensearch: server.address } });
  const { search } = await project.serve();
  await search({ after: await project.commit(`INSERT INTO users VALUES (1, 'a'), (2, 'b')`) });
  const first = async () => (await project.control('list')).generations[0];
  await expect.poll(first).toMatchObject({ lag: 0 });
  await server.restart(async () => {
    await project.sql(`DELETE FROM users WHERE id = 1; UPDATE users SET name = 'new'`);
    await expect.poll(first).toMatchObject({ lag: 2, problem: expect.stringContaining('on back end opensearch') });
    expect((await search()).error.code).toBe('BACKEND_UNREACHABLE');
  });
  await expect.poll(search).toEqual({ total: 1, hits: [{ id: '2', doc: { name: 'new' } }] });

  await writer.write([put]);
  const query = { size: 5, aggs: { names: { terms: { field: 'name' } } } };
  await engine('POST', 'direct/_refresh', undefined, server.address);
  expect(await engine('POST', 'direct/_search', query, server.address)).toMatchObject({
    hits: { total: { value: 1 }, hits: [{ _id: 'kept' }] },
    aggregations: { names: { buckets: [{ key: 'x', doc_count: 1 }] } },
  });
});

test('a document that the engine refuses is rejected with its reason, and verify reports it', async () => {
  const { project } = await behindProxy();
  await project.sql(`UPDATE users SET name = CASE id WHEN 2 THEN repeat('private', 6000) ELSE 'new' END`);
  await project.catchUp();
  expect(await project.ids('')).toEqual(['1', '3']);
  expect(await project.control('verify')).toMatchObject({
    ok: false,
    documents: {
      differences: [{ key: '2', kind: 'missing' }],
      rejects: [{ id: '2', reason: expect.stringContaining('in field name') }],
    },
  });
  expect(project.lines.join()).toMatch(/leaves out the record at offset \d+/);
  expect(project.lines.join()).not.toMatch(/private|112, 114/);
  await project.sql(`UPDATE users SET name = 'short'`);
  await project.catchUp();
  expect(await project.control('verify')).toMatchObject({ ok: true });
});

test('items that get 429 are sent again, and the offset moves when all are settled', async () => {
  const { proxy, project } = await behindProxy({
    parts: { connectors: { db: { postgres: '${DATABASE_URL}', tables: { users: { partitions: 1 } } } } },
  });
  await project.sql(
    `INSERT INTO users VALUES (4, 'd'), (5, 'e'), (6, repeat('x', 40000)); DELETE FROM users WHERE id = 1`,
  );
  await project.catchUp('db');
  const requests = [];
  proxy.handle = async ({ url, body }, forward) => {
    if (url.includes('checkpoint?')) requests.push('checkpoint');
    if (!url.includes('_bulk')) return forward();
    const lines = body.trim().split('\n');
    requests.push(lines.flatMap((line, at) => (at % 2 ? [] : JSON.parse(line).index._id)).join());
    const full = { status: 429, error: { type: 'rejected_execution_exception' } };
    if (requests.length === 2) return { status: 429, body: full };
    if (requests.length > 2) return forward();
    const [created, refused] = (await forward(`${[0, 1, 4, 5].map((at) => lines[at]).join('\n')}\n`)).body.items;
    expect([created.index.status, refused.index.status]).toEqual([201, 400]);
    return { status: 200, body: { items: [created, { index: full }, refused, { index: full }] } };
  };
  await project.catchUp();
  expect(requests).toEqual(['4,5,6,1', '5,6,1', '5,6,1', 'checkpoint']);
  expect(await project.ids('')).toEqual(['2', '3', '4', '5']);
});

test('an owner that stalls in a cutover, and wakes after another generation went live, can neither swap nor drop', async () => {
  const { proxy, project } = await behindProxy({ kind: 'kafka' });
  for (const _ of range(2)) await project.control('rebuild');
  const stale = project.spawn(['run', 'people', '--config', project.configFile]);
  await stale.url();
  // Or the command would become the owner itself.
  await expect.poll(() => project.status('people')).toMatchObject({ state: 'running' });
  const held = new Promise((resolve) => {
    proxy.handle = ({ url }, forward) => {
      if (url !== '/_aliases') return forward();
      stale.child.kill('SIGSTOP');
      proxy.handle = (_, pass) => pass();
      return new Promise((answer) => resolve(() => forward().then((reply) => answer(reply) ?? reply)));
    };
  });
  project.configure({ data: 'elsewhere' });
  const cuttingOver = project.control('cutover', { generation: 2 });
  const deliver = await held;
  expect(await cuttingOver).toMatchObject({ status: 'live' });
  await project.control('cutover', { generation: 3 });
  stale.child.kill('SIGCONT');
  expect((await deliver()).status).toBeGreaterThanOrEqual(400);
  await expect.poll(stale.stderr).toContain('fenced');
  expect(await aliased(project)).toEqual(['3']);
  expect(Object.keys(await engine('GET', project.topic('evert.*')))).toHaveLength(3);
  expect((await project.control('list')).generations.map(({ state }) => state)).toEqual(['standby', 'standby', 'live']);
});

test.each(['is refused', 'is made, but its reply is lost'])(
  'when the swap %s, the old generation serves, and a second run swaps',
  async (fault) => {
    const { proxy, project } = await behindProxy();
    await project.control('rebuild');
    proxy.handle = async ({ url }, forward) => {
      if (url !== '/_aliases') return forward();
      proxy.handle = (_, pass) => pass();
      if (fault !== 'is refused') await forward();
      return { status: 503, body: {} };
    };
    expect(await project.cli('index', 'cutover')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('generation 1 serves on'),
    });
    expect([await aliased(project), (await project.search('people', '', { caller: 'me' })).generation]).toEqual([
      ['1'],
      1,
    ]);
    expect(await project.json('index', 'cutover')).toMatchObject({ status: 'live' });
    expect(await aliased(project)).toEqual(['2']);
  },
);

test("a request that a killed owner's twin of it has overtaken stops neither a rebuild, a cutover nor a drop", async () => {
  const { proxy, project } = await behindProxy();
  const refused = [];
  proxy.handle = async ({ url }, forward) => {
    if (url.includes('_search') || url.includes('_bulk')) return forward();
    const first = await forward();
    const second = await forward();
    if (first.status < 300 && second.status >= 400) refused.push(second.body.error.type);
    return second;
  };
  await project.control('rebuild');
  expect(await project.control('cutover')).toMatchObject({ status: 'live' });
  await project.control('drop');
  expect(refused).toEqual([
    'resource_already_exists_exception',
    'aliases_not_found_exception',
    'index_not_found_exception',
  ]);
  expect([await aliased(project), await project.ids('')]).toEqual([['2'], ['1', '2', '3']]);
});

test("an alias of somebody else's is left alone, until a cutover is forced", async () => {
  const project = await newIndexed('opensearch', { fields: FIELDS });
  await engine('PUT', project.topic('theirs'), { aliases: { [project.topic('people')]: {} } });
  const running = await project.serve();
  for (const line of ['which Evert did not make', 'generation 1 is built'])
    await expect.poll(running.stderr).toContain(line);
  expect(await aliased(project)).toEqual([project.topic('theirs')]);
  await project.control('cutover', { force: true });
  expect(await aliased(project)).toEqual(['1']);
});

test('it logs in over TLS, and says what is wrong without the password', async () => {
  const { certificate, key } = newCertificate(scratchFolder());
  const proxy = await engineProxy({ cert: readFileSync(certificate), key: readFileSync(key) });
  const valid = [`Basic ${btoa('me:right-password')}`, 'ApiKey right-key'];
  proxy.handle = ({ headers }, forward) =>
    valid.includes(headers.authorization) ? forward() : { status: 401, body: 'Unauthorized' };
  const project = await newIndexed('opensearch', { fields: FIELDS });
  const use = (more) => project.configure({ backends: { opensearch: { elasticsearch: proxy.url, ...more } } });
  const tls = { ca: certificate };
  use({ auth: { username: 'me', password: 'right-password' } });
  await expect(project.catchUp()).rejects.toMatchObject(refusal('BACKEND_UNREACHABLE', 'self-signed certificate'));
  use({ tls, auth: { username: 'me', password: 'wrong-password' } });
  expect(await project.cli('check')).toMatchObject({
    code: 1,
    stdout: expect.toSatisfy((text) => text.includes('status 401') && !text.includes('wrong-password')),
  });
  for (const [id, login] of [
    { auth: { username: 'me', password: 'right-password' } },
    { apiKey: 'right-key' },
  ].entries()) {
    use({ tls, ...login });
    await project.sql(`INSERT INTO users VALUES (${id})`);
    await project.catchUp();
    expect(await project.ids('')).toHaveLength(id + 1);
  }
});

test('twenty cutovers and rollbacks under writes, queries and kills: no failed query, no lost write, no revived delete', {
  timeout: 480_000,
}, async () => {
  const tables = `CREATE TABLE users (id bigint PRIMARY KEY, name text, n bigint); CREATE SEQUENCE doomed;
    INSERT INTO users SELECT id, CASE WHEN id = 0 THEN 'clock' WHEN id <= 4000 THEN 'doomed' ELSE 'other' END, 0 FROM generate_series(0, 5000) id`;
  const project = await newIndexed(
    'opensearch',
    { fields: { name: 'keyword', n: 'number' } },
    { kind: 'kafka', tables },
  );
  await project.catchUp();
  project.spawn(['run', 'db']);
  let owner = project.spawn(['run', 'people']);
  // A replica that only answers queries, and so is never killed.
  const url = await project.spawn(['run', 'db', '--listen', '127.0.0.1:0']).url();
  const stopWriting = keepWriting(project, (random) => {
    const other = `INSERT INTO users VALUES (${4001 + random(1500)}, 'other', ${random(1000)}) ON CONFLICT (id) DO UPDATE SET n = excluded.n`;
    const choices = [
      `UPDATE users SET n = n + 1 WHERE id = 0`,
      other,
      `DELETE FROM users WHERE id = ${4001 + random(1500)}`,
    ];
    return `${random(8) ? choices[random(3)] : `DELETE FROM users WHERE id = (SELECT nextval('doomed')) AND id <= 4000`}; SELECT pg_sleep(0.01)`;
  });

  // The clock only rises, and the doomed only go: each caller must see both so.
  const callers = {
    async evert() {
      const { hits, facets } = await (
        await fetch(`${url}/v1/indexes/people/search?limit=1&sort=name&facet=name`)
      ).json();
      return [Number(hits[0].doc.n), facets.name.find(({ value }) => value === 'doomed')?.count ?? 0];
    },
    async alias() {
      const body = { size: 1, sort: ['name'], aggs: { doomed: { filter: { term: { name: 'doomed' } } } } };
      const { hits, aggregations } = await engine('POST', `${project.topic('people')}/_search`, body);
      return [Number(hits.hits[0]._source.n), aggregations.doomed.doc_count];
    },
  };
  let isBusy = true;
  let answers = 0;
  const faults = [];
  const querying = Object.entries(callers).map(async ([name, ask]) => {
    for (let last = [0, 4000]; isBusy; answers++, await pause(10)) {
      const now = await ask().catch((error) => faults.push(`${name}: ${error}`) && last);
      if (now[0] < last[0] || now[1] > last[1]) faults.push(`${name}: ${now} after ${last}`);
      last = now;
    }
  });
  const killOwner = async () => {
    await owner.kill();
    owner = project.spawn(['run', 'people']);
    await owner.url();
  };
  const random = seeded(20);
  try {
    await owner.url();
    for (const round of range(20)) {
      if (round % 7 === 0) {
        if (round > 0) await project.control('drop', { generation: 1 + round / 7 });
        const building = project.control('rebuild', { rate: 5000 });
        await pause(700).then(killOwner);
        await building;
      }
      const kill = round % 5 === 2 && pause(random(500)).then(killOwner);
      expect(await project.control('cutover')).toMatchObject({ status: 'live' });
      expect(await aliased(project)).toEqual([String(2 + Math.floor(round / 7))]);
      await kill;
      expect(await project.control('rollback')).toMatchObject({ generation: 1, status: 'live' });
    }
  } finally {
    isBusy = false;
    await Promise.all(querying);
  }
  expect(await stopWriting()).toBeGreaterThan(2000);
  expect([faults, answers > 1000]).toEqual([[], true]);
  const expected = await project.sql('SELECT id, name, n FROM users ORDER BY id::text COLLATE "C"');
  const after = await project.commit('SELECT');
  for (const _ of range(2)) {
    const { hits } = await project.search('people', '', { after, limit: 10_000 });
    expect(hits.map(({ id, doc }) => ({ id, ...doc }))).toEqual(expected);
    await project.control('cutover');
  }
});

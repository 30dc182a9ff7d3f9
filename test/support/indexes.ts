import { once } from 'node:events';
import { createServer } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { text } from 'node:stream/consumers';
import { inject, onTestFinished } from 'vitest';
import { newProject } from './project.ts';

export const BACKENDS = ['sqlite', 'opensearch'];

/** Asks OpenSearch as any other client would. */
export async function engine(method, path, body, url = inject('opensearch')) {
  const options = { method, headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) };
  return (await fetch(`${url}/${path}`, options)).json();
}

/** A project whose one index, `people`, is of the table `users`. `define` changes that index in the config. */
export async function newIndexed(backend, index, { kind = 'embedded', server = {}, parts, ...options } = {}) {
  const backends = { opensearch: { opensearch: inject('opensearch'), ...server } };
  const project = await newProject(kind, { joins: {}, backends, ...parts }, options);
  onTestFinished(() => engine('DELETE', project.topic('*')));
  const define = (change) => {
    index = { from: 'users', backend, ...index, ...change };
    project.configure({ indexes: { people: index } });
  };
  define({});
  return Object.assign(project, {
    define,
    control: (step, ...args) => project.use((evert) => evert.index('people')[step](...args)),
    ids: async (words, more) => (await project.search('people', words, more)).hits.map(({ id }) => id),
    /** Starts the real command, and gives it with a way to search over HTTP. */
    async serve() {
      const running = project.spawn(['run']);
      const url = await running.url();
      const search = async (query = {}) =>
        (await fetch(`${url}/v1/indexes/people/search?${new URLSearchParams(query)}`)).json();
      return { ...running, url, search };
    },
    /** Runs statements, and gives an LSN that lies after their commit. */
    commit: (sql) =>
      project.sql(sql).then(async () => (await project.sql('SELECT pg_current_wal_insert_lsn() AS lsn'))[0].lsn),
  });
}

/** A relay to the real OpenSearch. Its `handle` may answer in the engine's place, or change what it said. */
export async function engineProxy(pems) {
  const proxy = { handle: (_request, forward) => forward() };
  const relay = async (request, response) => {
    const { method, url, headers } = request;
    const given = await text(request);
    const forward = async (body = given) => {
      const options = { method, headers: { 'content-type': headers['content-type'] }, body: body || undefined };
      const answer = await fetch(inject('opensearch') + url, options);
      return { status: answer.status, body: await answer.json() };
    };
    const { status, body } = await proxy.handle({ method, url, headers, body: given }, forward);
    response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
  };
  const server = pems ? createSecureServer(pems, relay) : createServer(relay);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return Object.assign(proxy, { url: `${pems ? 'https' : 'http'}://127.0.0.1:${server.address().port}` });
}

import { once } from 'node:events';
import { createServer } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { newProject } from './project.ts';
import { openSearchUrl } from './servers.ts';

export const BACKENDS = ['sqlite', 'opensearch'];

/** Asks OpenSearch as any other client would. */
export async function engine(method, path, body, url) {
  const options = { method, headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) };
  return (await fetch(`${url ?? (await openSearchUrl())}/${path}`, options)).json();
}

/** Gives the config of a back end named `opensearch`, and deletes the project's indexes there when the test ends. */
export async function openSearchBackend(project, settings = {}) {
  const url = await openSearchUrl();
  onTestFinished(() => engine('DELETE', project.topic('*'), undefined, url));
  return { opensearch: { opensearch: url, ...settings } };
}

/** A project whose one index, `people`, is of the table `users`. `define` changes that index in the config. */
export async function newIndexed(backend, index, { kind = 'embedded', server, parts, ...options } = {}) {
  const project = await newProject(kind, { joins: {}, ...parts }, options);
  if (backend === 'opensearch') project.configure({ backends: await openSearchBackend(project, server) });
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

/** The generations that the alias `people` names in OpenSearch. An index that Evert did not make keeps its name. */
export const aliased = async (project) =>
  Object.keys(await engine('GET', `_alias/${project.topic('people')}`)).map(
    (name) => /\.(\d+)-\w+$/.exec(name)?.[1] ?? name,
  );

/** A relay to the real OpenSearch. Its `handle` may answer in the engine's place, or change what it said. */
export async function engineProxy(pems) {
  const engineUrl = await openSearchUrl();
  const proxy = { handle: (_request, forward) => forward() };
  const relay = async (request, response) => {
    const { method, url, headers } = request;
    const given = await text(request);
    const forward = async (body = given) => {
      const options = { method, headers: { 'content-type': headers['content-type'] }, body: body || undefined };
      const answer = await fetch(engineUrl + url, options);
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

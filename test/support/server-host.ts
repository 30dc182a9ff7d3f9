// Vitest's global set-up. It starts a server when a worker first asks for it, and stops them all when the run ends.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { messageOf } from '../../base/errors.ts';
import { startKafka } from '../../dev/kafka.ts';
import { startOpenSearch } from '../../dev/opensearch.ts';
import { startPostgres } from '../../dev/postgres.ts';

const STARTERS = {
  kafka: () => startKafka(),
  opensearch: () => startOpenSearch(),
  postgres: (release) => startPostgres({}, release),
};

export default async function hostServers(project) {
  // A start that has failed stays in the map, so that each test which needs that server fails at once with the cause.
  const starts = new Map();
  const host = createServer(async (request, response) => {
    const [, kind, release] = request.url.split('/');
    try {
      if (!starts.has(request.url)) starts.set(request.url, STARTERS[kind](release));
      response.end((await starts.get(request.url)).address);
    } catch (error) {
      response.writeHead(500).end(messageOf(error));
    }
  });
  await once(host.listen(0, '127.0.0.1'), 'listening');
  project.provide('serverHost', `http://127.0.0.1:${host.address().port}`);

  return async () => {
    host.close().closeAllConnections();
    const outcomes = await Promise.allSettled(starts.values());
    await Promise.all(outcomes.map(({ value: server }) => server?.stop()));
  };
}

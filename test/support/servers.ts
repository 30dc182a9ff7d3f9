import { startKafka } from '../../dev/kafka.ts';
import { startOpenSearch } from '../../dev/opensearch.ts';
import { startPostgres } from '../../dev/postgres.ts';

export default async function startServers(project) {
  // Each worker has its own Postgres, since one's long transaction or log volume would show in another's slots.
  const postgres = [];
  while (postgres.length < project.config.maxWorkers)
    postgres.push({ usual: await startPostgres(), newest: await startPostgres({}, 'newest') });
  const [kafka, search] = await Promise.all([startKafka(), startOpenSearch()]);
  project.provide(
    'postgres',
    postgres.map(({ usual, newest }) => ({ usual: usual.address, newest: newest.address })),
  );
  project.provide('brokers', kafka.address.split(','));
  project.provide('opensearch', search.address);
  return () => Promise.all([...postgres.flatMap(Object.values), kafka, search].map((server) => server.stop()));
}

import { startKafka } from '../../dev/kafka.ts';
import { startOpenSearch } from '../../dev/opensearch.ts';
import { startPostgres } from '../../dev/postgres.ts';

export default async function startServers(project) {
  const postgres = await startPostgres();
  const newest = await startPostgres({}, 'newest');
  const [kafka, search] = await Promise.all([startKafka(), startOpenSearch()]);
  project.provide('opensearch', search.address);
  project.provide('postgres', { usual: postgres.address, newest: newest.address });
  project.provide('brokers', kafka.address.split(','));
  return () => Promise.all([postgres.stop(), newest.stop(), kafka.stop(), search.stop()]);
}

import { startKafka } from '../../dev/kafka.ts';
import { startPostgres } from '../../dev/postgres.ts';

export default async function startServers(project) {
  const postgres = await startPostgres();
  const newest = await startPostgres({}, 'newest');
  const kafka = await startKafka();
  project.provide('postgres', { usual: postgres.address, newest: newest.address });
  project.provide('brokers', kafka.address.split(','));
  return () => Promise.all([postgres.stop(), newest.stop(), kafka.stop()]);
}

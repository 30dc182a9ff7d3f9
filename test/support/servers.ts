import { startKafka } from '../../dev/kafka.ts';
import { startPostgres } from '../../dev/postgres.ts';

export default async function startServers(project) {
  const postgres = await startPostgres();
  const kafka = await startKafka();
  project.provide('postgres', postgres.address);
  project.provide('brokers', kafka.address.split(','));
  return () => Promise.all([postgres.stop(), kafka.stop()]);
}

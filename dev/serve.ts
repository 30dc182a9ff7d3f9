// Keeps Postgres, Kafka and OpenSearch up until Ctrl-C, for trying things by hand.
import { once } from 'node:events';
import { startKafka } from './kafka.ts';
import { startOpenSearch } from './opensearch.ts';
import { startPostgres } from './postgres.ts';

const interrupted = Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')]);
const postgres = await startPostgres();
const [kafka, search] = await Promise.all([startKafka(), startOpenSearch()]);
console.log(
  `export DATABASE_URL=${postgres.address}\nexport KAFKA_BROKERS=${kafka.address}\nexport OPENSEARCH_URL=${search.address}`,
);
await interrupted;
await Promise.all([postgres.stop(), kafka.stop(), search.stop()]);

// Keeps Postgres and Kafka up until Ctrl-C, for trying things by hand.
import { once } from 'node:events';
import { startKafka } from './kafka.ts';
import { startPostgres } from './postgres.ts';

const interrupted = Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')]);
const postgres = await startPostgres();
const kafka = await startKafka();
console.log(`export DATABASE_URL=${postgres.address}\nexport KAFKA_BROKERS=${kafka.address}`);
await interrupted;
await Promise.all([postgres.stop(), kafka.stop()]);

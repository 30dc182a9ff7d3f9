// Starts the servers for the example's story or its web site, and cleans up afterwards.
import { randomBytes } from 'node:crypto';
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { parseDocument } from 'yaml';
import { explain } from '../base/errors.ts';
import { serveSite } from '../examples/linkedin-wvmp/serve.ts';
import { type Stage, tellStory } from '../examples/linkedin-wvmp/story.ts';
import { deleteNamespace, startKafka } from './kafka.ts';
import { startPostgres } from './postgres.ts';
import { createScratchDatabase } from './scratch-database.ts';
import { freePort } from './server-process.ts';

const interrupted = new AbortController();
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => interrupted.abort());
const cleanUps: (() => unknown)[] = [];

async function setUp(useKafka: boolean): Promise<Stage> {
  const folder = mkdtempSync(join(tmpdir(), 'evert-demo-'));
  cleanUps.push(() => rmSync(folder, { recursive: true }));
  const example = fileURLToPath(new URL('../examples/linkedin-wvmp', import.meta.url));
  cpSync(example, folder, { recursive: true, filter: (path) => !path.endsWith('.evert') });
  const configFile = join(folder, 'evert.yaml');
  const address = `127.0.0.1:${await freePort()}`;
  const namespace = `demo-${randomBytes(4).toString('hex')}`;
  const config = parseDocument(readFileSync(configFile, 'utf8'));
  config.set('namespace', namespace);
  config.setIn(['server', 'listen'], address);

  const postgres = process.env.DATABASE_URL ? undefined : await startPostgres();
  cleanUps.push(() => postgres?.stop());
  const { url, client, drop } = await createScratchDatabase(postgres?.address ?? process.env.DATABASE_URL!);
  cleanUps.push(drop);
  if (useKafka) {
    const kafka = await startKafka();
    cleanUps.push(kafka.stop, () => deleteNamespace(kafka.address, namespace));
    config.set('log', { kafka: { brokers: kafka.address } });
  }
  writeFileSync(configFile, config.toString({ lineWidth: 0 }));
  console.log(`Who viewed your profile, on Postgres and ${useKafka ? 'Kafka' : 'the embedded log'}\n`);
  return { configFile, databaseUrl: url, database: client, address, signal: interrupted.signal };
}

try {
  const flag = { type: 'boolean', default: false } as const;
  const { values } = parseArgs({ options: { kafka: flag, serve: flag } });
  await (values.serve ? serveSite : tellStory)(await setUp(values.kafka));
} catch (error) {
  console.error(`demo: ${explain(error)}`);
  process.exitCode = 1;
} finally {
  for (const cleanUp of cleanUps.reverse()) await cleanUp();
}
console.log('\nCleaned up.');

// Sets the stage for the example's story, and takes it down again.
import { randomBytes } from 'node:crypto';
import { appendFileSync, cpSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { explain } from '../base/errors.ts';
import { tellStory } from '../examples/linkedin-wvmp/story.ts';
import { deleteNamespace, startKafka } from './kafka.ts';
import { startPostgres } from './postgres.ts';
import { createScratchDatabase } from './scratch-database.ts';
import { freePort } from './server-process.ts';

const interrupted = new AbortController();
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => interrupted.abort());
const cleanUps: (() => unknown)[] = [];

async function setStage(useKafka: boolean): Promise<Parameters<typeof tellStory>[0]> {
  const folder = mkdtempSync(join(tmpdir(), 'evert-demo-'));
  cleanUps.push(() => rmSync(folder, { recursive: true }));
  for (const name of ['evert.yaml', 'page-view.avsc']) {
    cpSync(fileURLToPath(new URL(`../examples/linkedin-wvmp/${name}`, import.meta.url)), join(folder, name));
  }
  const configFile = join(folder, 'evert.yaml');
  const [address, namespace] = [`127.0.0.1:${await freePort()}`, `demo-${randomBytes(4).toString('hex')}`];
  appendFileSync(configFile, `namespace: ${namespace}\nserver: { listen: "${address}" }\n`);

  const postgres = process.env.DATABASE_URL ? undefined : await startPostgres();
  cleanUps.push(() => postgres?.stop());
  const { url, client, drop } = await createScratchDatabase(postgres?.address ?? process.env.DATABASE_URL!);
  cleanUps.push(drop);
  if (useKafka) {
    const kafka = await startKafka();
    cleanUps.push(kafka.stop, () => deleteNamespace(kafka.address, namespace));
    appendFileSync(configFile, `log: { kafka: { brokers: "${kafka.address}" } }\n`);
  }
  console.log(`Who viewed your profile, on Postgres and ${useKafka ? 'Kafka' : 'the embedded log'}\n`);
  return { configFile, databaseUrl: url, database: client, address, signal: interrupted.signal };
}

try {
  const { values } = parseArgs({ options: { kafka: { type: 'boolean', default: false } } });
  await tellStory(await setStage(values.kafka));
} catch (error) {
  console.error(`demo: ${explain(error)}`);
  process.exitCode = 1;
} finally {
  for (const cleanUp of cleanUps.reverse()) await cleanUp();
}
console.log('\nCleaned up.');

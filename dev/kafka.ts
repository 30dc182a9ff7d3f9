import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import kafkajs from 'kafkajs';
import { KafkaLog } from '../log/kafka/kafka-log.ts';
import { classPathOf, java, writeProperties } from './java.ts';
import { freePort, type Server, startServer } from './server-process.ts';

const POM = fileURLToPath(new URL('kafka/pom.xml', import.meta.url));

/** The command that runs one of Kafka's main classes. */
export function kafkaCommand(mainClass: string, args: readonly string[]): [program: string, args: string[]] {
  const options = ['-Xmx1g', '-XX:+UseSerialGC', '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn'];
  return [java(), [...options, '-cp', classPathOf(POM), mainClass, ...args]];
}

/** Starts a throw-away broker in KRaft mode, unless KAFKA_BROKERS names a cluster. */
export async function startKafka(): Promise<Server> {
  if (process.env.KAFKA_BROKERS) return { address: process.env.KAFKA_BROKERS, stop: async () => undefined };
  const folder = mkdtempSync(join(tmpdir(), 'evert-kafka-'));
  const address = `127.0.0.1:${await freePort()}`;
  const controller = `127.0.0.1:${await freePort()}`;
  const settings = {
    'process.roles': 'broker,controller',
    'node.id': 1,
    'controller.quorum.voters': `1@${controller}`,
    'controller.listener.names': 'CONTROLLER',
    listeners: `PLAINTEXT://${address},CONTROLLER://${controller}`,
    'advertised.listeners': `PLAINTEXT://${address}`,
    'log.dirs': join(folder, 'data'),
    'auto.create.topics.enable': false,
    'offsets.topic.replication.factor': 1,
    'offsets.topic.num.partitions': 4,
    'transaction.state.log.replication.factor': 1,
    'transaction.state.log.min.isr': 1,
    'transaction.state.log.num.partitions': 4,
    'group.initial.rebalance.delay.ms': 0,
    // So that tests need not wait long for compaction and retention.
    'log.cleaner.backoff.ms': 1000,
    'log.initial.task.delay.ms': 1000,
    'log.retention.check.interval.ms': 2000,
  };
  const properties = writeProperties(join(folder, 'server.properties'), settings);
  const clusterId = `--cluster-id=${randomBytes(16).toString('base64url')}`;
  execFileSync(...kafkaCommand('kafka.tools.StorageTool', ['format', clusterId, '--config', properties]), {
    stdio: 'pipe',
  });

  const [program, args] = kafkaCommand('kafka.Kafka', [properties]);
  const probe = async (): Promise<void> => {
    const log = await KafkaLog.open({ brokers: [address] });
    // The first writer makes the broker create its transaction log.
    await log.writer('first').finally(() => log.close());
  };
  return startServer({ program, args, folder, address, stopSignal: 'SIGKILL', probe });
}

export async function deleteNamespace(brokers: string, namespace: string): Promise<void> {
  const admin = new kafkajs.Kafka({ brokers: brokers.split(','), logLevel: kafkajs.logLevel.NOTHING }).admin();
  await admin.connect();
  try {
    await admin.deleteTopics({
      topics: (await admin.listTopics()).filter((topic) => topic.startsWith(`${namespace}.`)),
    });
  } finally {
    await admin.disconnect();
  }
}

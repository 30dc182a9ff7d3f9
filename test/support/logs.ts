import kafkajs from 'kafkajs';
import { onTestFinished } from 'vitest';
import { Span } from '../../base/bytes.ts';
import { FOREVER_MS } from '../../base/time.ts';
import { EmbeddedLog } from '../../log/embedded/embedded-log.ts';
import { listHeaders } from '../../log/headers.ts';
import { KafkaLog } from '../../log/kafka/kafka-log.ts';
import { endOffsets, startOffsets } from '../../log/offsets.ts';
import { RecordBatchBuilder } from '../../log/record-batch-builder.ts';
import { RecordCursor } from '../../log/record-cursor.ts';
import { scan } from '../../log/scan.ts';
import { scratchFolder, unique } from './basics.ts';
import { kafkaBrokers } from './servers.ts';

export const LOG_KINDS = ['kafka', 'embedded'];
export const KEEP = { kind: 'delete', retentionMs: FOREVER_MS };

export async function openTestLog(kind, { folder, brokers, compression } = {}) {
  const log =
    kind === 'kafka'
      ? await KafkaLog.open({ brokers: brokers ?? (await kafkaBrokers()), compression })
      : new EmbeddedLog(folder ?? scratchFolder());
  onTestFinished(() => log.close());
  return log;
}

export async function newTopic(log, settings = {}) {
  const topic = unique('topic');
  await log.ensureTopic(topic, { partitions: 1, stamp: 'writer', cleanup: KEEP, ...settings });
  return topic;
}

export function batchesOf(topic, records) {
  const builder = new RecordBatchBuilder(topic, 16);
  const span = (content) => (content === null ? null : Span.of(content));
  for (const { partition = 0, timeMs = Date.now(), key = null, value = null, headers } of records) {
    builder.add(partition, timeMs, span(key), span(value), headers);
  }
  return builder.take();
}

export function recordsOf(fetched, encoding = 'utf8') {
  const records = [];
  for (const cursor = new RecordCursor(fetched); cursor.next(); ) {
    const { offset, timeMs, key, value, headers } = cursor;
    const content = { key: key?.text(encoding) ?? null, value: value?.text(encoding) ?? null };
    records.push({ partition: fetched.partition, offset, timeMs, ...content, headers: listHeaders(headers) });
  }
  return records;
}

export async function readAll(log, topic, from, encoding) {
  const records = [];
  const range = { from: from ?? (await startOffsets(log, topic)), until: await endOffsets(log, topic) };
  for await (const fetched of scan(log, topic, range))
    for (const record of recordsOf(fetched, encoding)) records.push(record);
  return records.sort((a, b) => a.partition - b.partition || a.offset - b.offset);
}

export const valuesIn = async (log, topic, from) => (await readAll(log, topic, from)).map(({ value }) => value);

/** One of kafkajs's own clients, as an independent party. */
export async function stockClient(kind, options, brokers) {
  const kafka = new kafkajs.Kafka({ brokers: brokers ?? (await kafkaBrokers()), logLevel: kafkajs.logLevel.NOTHING });
  const client = kafka[kind]({
    createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
    ...options,
  });
  await client.connect();
  onTestFinished(() => client.disconnect());
  return client;
}

/** Makes a broker end the topic's segments and compact them as soon as the topic's lag allows. */
export async function hastenCompaction(topic) {
  const admin = await stockClient('admin');
  const resource = { type: kafkajs.ConfigResourceTypes.TOPIC, name: topic };
  const [{ configEntries }] = (await admin.describeConfigs({ resources: [resource] })).resources;
  const own = configEntries.filter((entry) => entry.configSource === kafkajs.ConfigSource.TOPIC_CONFIG);
  const settings = Object.fromEntries(own.map((entry) => [entry.configName, entry.configValue]));
  Object.assign(settings, { 'segment.ms': '1', 'min.cleanable.dirty.ratio': '0' });
  const entries = Object.entries(settings).map(([name, value]) => ({ name, value }));
  await admin.alterConfigs({ resources: [{ ...resource, configEntries: entries }] });
}

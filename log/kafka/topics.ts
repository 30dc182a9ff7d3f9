// Creates, alters and deletes topics. kafkajs's own requests would reset the settings that they do not name.
import { BATCH_BYTES_SETTING } from '../batch-format.ts';
import type { BrokerSettings, TopicDescription, TopicSettings } from '../log.ts';
import { assertPartitions } from '../offsets.ts';
import { type Cluster, CODE, codeOf, throwIfFailed } from './cluster.ts';
import type { Connection } from './connection.ts';
import { defaultSettings, neededSettings, SAFE_REPLICAS } from './topic-settings.ts';
import { BROKER_TIMEOUT_MS, RequestWriter, request } from './wire.ts';

const TOPIC_RESOURCE = 2;

/** Pass this to `catch` to get undefined for a topic that does not exist. */
export function unlessUnknown(error: unknown): undefined {
  if (codeOf(error) !== CODE.unknownTopic) throw error;
}

/** Asks for the metadata of no topic; for an empty list, kafkajs would ask for every topic of the cluster. */
function findController(cluster: Cluster): Promise<{ controller: Connection; brokerCount: number }> {
  const ask = request(['Metadata', 3, 6], new RequestWriter().int32(0).byte(0), (from) => {
    const brokers = from.array(() => ({
      id: from.int32(),
      address: `${from.string()}:${from.int32()}`,
      rack: from.string(),
    }));
    from.string(); // The cluster's id.
    return { brokers, controllerId: from.int32() };
  });
  return cluster.askAny(async (connection) => {
    const { brokers, controllerId } = await connection.send(ask);
    const address = brokers.find(({ id }) => id === controllerId)?.address;
    return { controller: address ? cluster.to(address) : connection, brokerCount: brokers.length };
  });
}

/** Returns false when another client has created the topic first. */
async function create(cluster: Cluster, topic: string, settings: TopicSettings): Promise<boolean> {
  const { controller, brokerCount } = await findController(cluster);
  const { replicationFactor: replicas = Math.min(SAFE_REPLICAS, brokerCount), topicSettings } = cluster.options;
  const all = { ...defaultSettings(settings, replicas), ...topicSettings, ...neededSettings(settings) };
  const body = new RequestWriter().int32(1).string(topic).int32(settings.partitions).int16(replicas).int32(0);
  body.array(Object.entries(all), ([name, value]) => body.string(name).string(String(value)));
  body.int32(BROKER_TIMEOUT_MS).byte(0);
  const [outcome] = await controller.send(
    request(['CreateTopics', 19, 4], body, (from) =>
      from.array(() => ({ topic: from.string(), errorCode: from.int16(), message: from.string() })),
    ),
  );
  if (outcome!.errorCode !== CODE.topicExists) throwIfFailed(outcome!.errorCode, outcome!.message);
  return outcome!.errorCode === 0;
}

export async function inspectTopic(
  cluster: Cluster,
  topic: string,
  settings: TopicSettings,
): Promise<TopicDescription> {
  const { resources } = await cluster.askAny((connection) =>
    connection.call((broker) => broker.describeConfigs({ resources: [{ type: TOPIC_RESOURCE, name: topic }] })),
  );
  const found = new Map(resources[0]!.configEntries.map(({ configName, configValue }) => [configName, configValue]));
  const wrong = Object.entries(neededSettings(settings)).filter(([name, value]) => found.get(name) !== String(value));
  return { wrongSettings: Object.fromEntries(wrong), batchBytesMax: Number(found.get(BATCH_BYTES_SETTING)) };
}

async function alter(cluster: Cluster, topic: string, wanted: BrokerSettings): Promise<void> {
  const changes = Object.entries(wanted);
  if (changes.length === 0) return;
  const body = new RequestWriter().int32(1).byte(TOPIC_RESOURCE).string(topic);
  body.array(changes, ([name, value]) => body.string(name).byte(0).string(String(value))).byte(0);
  const { controller } = await findController(cluster);
  const errorCode = await controller.send(
    request(['IncrementalAlterConfigs', 44, 0], body, (from) => {
      from.skip(4); // There is one result.
      return from.int16();
    }),
  );
  throwIfFailed(errorCode, `it needs ${changes.map((change) => change.join('=')).join(', ')}`);
}

/** Looks before it creates or alters, so that a topic with the correct settings needs no ACL for either. */
export async function setUpTopic(cluster: Cluster, topic: string, settings: TopicSettings): Promise<void> {
  const exists = await cluster.lookUp(topic).catch(unlessUnknown);
  if (!exists && (await create(cluster, topic, settings))) return;
  assertPartitions(topic, (exists ?? (await cluster.lookUp(topic))).length, settings.partitions);
  await alter(cluster, topic, (await inspectTopic(cluster, topic, settings)).wrongSettings);
}

export async function deleteTopic(cluster: Cluster, topic: string): Promise<void> {
  const { controller } = await findController(cluster);
  await controller
    .call((broker) => broker.deleteTopics({ topics: [topic], timeout: BROKER_TIMEOUT_MS }))
    .catch(unlessUnknown);
}

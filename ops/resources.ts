// All that a deployment uses of a Kafka cluster, and the rights that it needs there.

import { FLUSHES_SETTINGS, flushesTopic } from '../archive/run-archive.ts';
import type { Config, JoinConfig } from '../config/config.ts';
import { partitionsOf } from '../config/joins.ts';
import { tableTopic, topicSettingsOf } from '../config/topics.ts';
import { requestsTopic } from '../connectors/requests.ts';
import { outboxLettersTopic } from '../connectors/writing/outbox-router.ts';
import { type PartName, PROGRESS_SETTINGS, progressTopic, versionedName } from '../coordination/progress.ts';
import { tableLedgerTopic } from '../coordination/table-ledger.ts';
import { RECEIPTS_SETTINGS, receiptsTopic } from '../ingest/receipts.ts';
import type { Hop } from '../joins/route.ts';
import { tablesRead } from '../joins/table-table/table-plan.ts';
import { neededSettings } from '../log/kafka/topic-settings.ts';
import { type BrokerSettings, keptTopic, type TopicSettings } from '../log/log.ts';
import type { Shapes } from '../pipeline/shapes.ts';
import { deadLetterTopic, groupName, mailTopic, retryTopic, stateTopic } from '../runtime/topics.ts';
import { auditsTopic } from './audit/results.ts';
import { retryPart } from './dead-letters.ts';

export interface Acl {
  readonly resource: 'topic' | 'group' | 'transactional-id';
  readonly name: string;
  readonly pattern: 'literal' | 'prefixed';
  readonly operations: readonly string[];
}

export interface Resources {
  /** Those that the deployment creates, unless they have been made so beforehand. */
  readonly topics: readonly { readonly name: string; readonly partitions: number; readonly settings: BrokerSettings }[];
  readonly groups: readonly string[];
  /** A `*` stands for any ending. */
  readonly transactionalIds: readonly string[];
  readonly acls: readonly Acl[];
}

const OWNING = ['Read', 'Write', 'DescribeConfigs', 'Create', 'AlterConfigs'];

export async function listResources(
  config: Config,
  hops: ReadonlyMap<JoinConfig, readonly Hop[]>,
  shapes: Shapes,
): Promise<Resources> {
  const { names } = config;
  const [topics, groups, transactionalIds] = [[] as Resources['topics'][number][], [] as string[], [] as string[]];
  const rights = new Map<string, Set<string>>();
  const allow = (topic: string, ...operations: string[]): void =>
    void rights.set(topic, new Set([...(rights.get(topic) ?? []), ...operations]));
  const own = (name: string, settings: TopicSettings, ...more: string[]): void => {
    topics.push({ name, partitions: settings.partitions, settings: neededSettings(settings) });
    allow(name, ...OWNING, ...more);
  };
  const lease = (part: PartName): void => {
    own(progressTopic(names, part), PROGRESS_SETTINGS);
    transactionalIds.push(
      part.kind === 'join' ? `${groupName(names, part)}.w*` : names.internal(part.kind, versionedName(part)),
    );
  };

  if (!config.registry) own(names.internal('schemas'), keptTopic());
  own(auditsTopic(names), PROGRESS_SETTINGS);
  if (hops.size > 0) own(names.internal('joins'), keptTopic());
  for (const name of config.connectors.names()) {
    lease({ kind: 'connector', name });
    own(requestsTopic(names, name), keptTopic());
  }
  for (const { name, outboxes } of config.connectors.usable())
    if (outboxes.length > 0) own(outboxLettersTopic(names, name), keptTopic());
  for (const source of config.sources.all()) {
    if (source.kind === 'table' && source.connector !== undefined) {
      own(source.topic, topicSettingsOf(source));
      own(tableLedgerTopic(source.topic), keptTopic());
    } else if (source.kind === 'table') {
      allow(source.topic, 'Read');
      allow(tableLedgerTopic(source.topic), 'Read', 'Write');
      const { connector } = (await shapes.table(source)) ?? {};
      if (connector) allow(progressTopic(names, connector), 'Read');
      if (connector && !config.registry) allow(names.of(connector.namespace).internal('schemas'), 'Read');
    } else if (source.kind === 'stream' && source.external) allow(source.topic, 'Read');
    else own(source.topic, topicSettingsOf(source));
  }
  if (config.sources.all().some((source) => source.kind === 'stream' && !source.external)) {
    transactionalIds.push(names.internal('produce', '*'));
    own(receiptsTopic(names), RECEIPTS_SETTINGS);
  }
  for (const [join, ofJoin] of hops) {
    const isOfTables = join.input.kind === 'table';
    for (const part of isOfTables ? [join] : [join, retryPart(join)]) lease(part);
    groups.push(groupName(names, join));
    own(deadLetterTopic(names, join), keptTopic());
    if (join.asTable) own(tableLedgerTopic(join.topic), keptTopic());
    if (join.operator?.by) own(stateTopic(names, join), tableTopic({ partitions: join.partitions }));
    if (isOfTables) {
      const tasks = (await shapes.tablePlan(join))?.tasks ?? Math.max(...tablesRead(join).map(partitionsOf));
      own(stateTopic(names, join), tableTopic({ partitions: tasks }));
      own(mailTopic(names, join), keptTopic(tasks), 'Delete');
      continue;
    }
    // Records that have been read are deleted from these.
    for (const { topic, partitions } of [...ofJoin, { topic: retryTopic(names, join), partitions: 1 }])
      own(topic, keptTopic(partitions), 'Delete');
  }
  for (const name of config.archives.names()) {
    for (const kind of ['archive', 'replay'] as const) lease({ kind, name });
    own(flushesTopic(names, name), FLUSHES_SETTINGS);
  }
  for (const index of config.indexes.all()) {
    lease(index);
    own(names.internal('generations', index.name), keptTopic());
  }

  const acl = (resource: Acl['resource'], name: string, operations: Iterable<string>): Acl => {
    return {
      resource,
      name: name.replace('*', ''),
      pattern: name.endsWith('*') ? 'prefixed' : 'literal',
      operations: [...operations],
    };
  };
  const acls = [
    ...[...rights].map(([name, operations]) => acl('topic', name, operations)),
    ...groups.map((name) => acl('group', name, ['Read'])),
    ...transactionalIds.map((name) => acl('transactional-id', name, ['Write'])),
  ];
  return { topics, groups, transactionalIds, acls };
}

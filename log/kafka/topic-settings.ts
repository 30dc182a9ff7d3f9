// Translates a topic's settings into Kafka's own.
import { DAY_MS, FOREVER_MS, MINUTE_MS } from '../../base/time.ts';
import { BATCH_BYTES_MAX, BATCH_BYTES_SETTING } from '../batch-format.ts';
import type { BrokerSettings, TopicSettings } from '../log.ts';

export const SAFE_REPLICAS = 3;

/** Evert's guarantees rest on these settings, so it also corrects them on a topic that exists already. */
export function neededSettings({ cleanup, stamp, extra }: TopicSettings): BrokerSettings {
  const type = stamp === 'arrival' ? 'LogAppendTime' : 'CreateTime';
  return { ...extra, 'cleanup.policy': cleanup.kind, ...cleanupSettings(cleanup), 'message.timestamp.type': type };
}

function cleanupSettings(cleanup: TopicSettings['cleanup']): BrokerSettings {
  if (cleanup.kind === 'delete')
    return { 'retention.ms': cleanup.retentionMs >= FOREVER_MS ? -1 : cleanup.retentionMs };
  return { 'min.compaction.lag.ms': cleanup.lagMs, 'delete.retention.ms': cleanup.tombstoneMs };
}

/** These apply only when Evert creates the topic, and the user may override them. */
export function defaultSettings({ cleanup }: TopicSettings, replicas: number): BrokerSettings {
  return {
    [BATCH_BYTES_SETTING]: BATCH_BYTES_MAX,
    'min.insync.replicas': replicas >= SAFE_REPLICAS ? 2 : 1,
    'unclean.leader.election.enable': 'false',
    // The broker never compacts the segment that it is writing, so segments must end about as often as history does.
    ...(cleanup.kind === 'compact' && { 'segment.ms': Math.min(DAY_MS, Math.max(cleanup.lagMs, 10 * MINUTE_MS)) }),
  };
}

// A topic's settings, in Kafka's words.
import { DAY_MS, FOREVER_MS, MINUTE_MS } from '../../base/time.ts';
import { BATCH_BYTES_MAX, BATCH_BYTES_SETTING } from '../batch-format.ts';
import type { BrokerSettings, TopicSettings } from '../log.ts';

export const SAFE_REPLICAS = 3;

/** What Evert's promises rest on, so it is also kept right on a topic that was made beforehand. */
export function neededSettings({ cleanup, stamp, extra }: TopicSettings): BrokerSettings {
  const kept: BrokerSettings =
    cleanup.kind === 'delete'
      ? { 'retention.ms': cleanup.retentionMs >= FOREVER_MS ? -1 : cleanup.retentionMs }
      : { 'min.compaction.lag.ms': cleanup.lagMs, 'delete.retention.ms': cleanup.tombstoneMs };
  const type = stamp === 'arrival' ? 'LogAppendTime' : 'CreateTime';
  return { ...extra, 'cleanup.policy': cleanup.kind, ...kept, 'message.timestamp.type': type };
}

export function defaultSettings({ cleanup }: TopicSettings, replicas: number): BrokerSettings {
  return {
    [BATCH_BYTES_SETTING]: BATCH_BYTES_MAX,
    'min.insync.replicas': replicas >= SAFE_REPLICAS ? 2 : 1,
    'unclean.leader.election.enable': 'false',
    // The broker never compacts the segment that it is writing, so segments must end about as often as history does.
    ...(cleanup.kind === 'compact' && { 'segment.ms': Math.min(DAY_MS, Math.max(cleanup.lagMs, 10 * MINUTE_MS)) }),
  };
}

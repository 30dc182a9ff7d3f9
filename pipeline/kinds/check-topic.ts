import type { ChangesConfig, StageConfig, StreamConfig, TableConfig } from '../../config/config.ts';
import { topicSettingsOf } from '../../config/topics.ts';
import { assertPartitions, missingTopic } from '../../log/offsets.ts';
import type { Checking } from './part-kind.ts';
/** Checks the topic of a source that this deployment writes, and returns a line about it. */
export async function checkTopic(
  source: TableConfig | ChangesConfig | StreamConfig | StageConfig,
  { deployment: { log }, warnings }: Checking,
): Promise<string> {
  const { topic, partitions } = source;
  const ranges = await log.ranges(topic);
  const isExternal = source.kind === 'stream' && source.external;
  if (!ranges && isExternal) throw missingTopic(topic);
  if (!ranges) return `topic ${topic} will be created`;
  if (isExternal) return `topic ${topic} exists`;
  assertPartitions(topic, ranges.length, partitions);
  const { wrongSettings } = await log.inspectTopic(topic, topicSettingsOf(source));
  const changes = Object.entries(wrongSettings).map((setting) => setting.join('='));
  if (changes.length > 0) {
    const command = `kafka-configs.sh --alter --topic ${topic} --add-config ${changes.join()}`;
    warnings.push(`the settings of topic ${topic} will be altered, as by ${command}`);
  }
  return `topic ${topic} exists`;
}

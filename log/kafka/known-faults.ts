import type { Cluster } from './cluster.ts';

/** A broker does not report its release. This version of DescribeLogDirs came with 4.3. */
const SINCE_4_3 = { apiKey: 35, version: 5 };

const LOST_COMMITS =
  'this is Kafka 4.3 or later. 4.3 and 4.4 can lose a committed transaction, or leave it open for good, if one of its ' +
  'partitions has no leader as it ends. Use 4.2, or a release that fixes this; or else keep 3 replicas, stop one broker ' +
  'at a time, and run `evert audit` after an outage';

export async function knownFault(cluster: Cluster): Promise<string | undefined> {
  const versions = await cluster.askAny((connection) => connection.call((broker) => broker.apiVersions()));
  return (versions[SINCE_4_3.apiKey]?.maxVersion ?? 0) >= SINCE_4_3.version ? LOST_COMMITS : undefined;
}

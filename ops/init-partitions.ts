// Chooses how many partitions each table of a first config gets.
import { existsSync } from 'node:fs';
import { EvertError } from '../base/errors.ts';
import type { SourceTable } from '../connectors/catalog/source-table.ts';
import type { Database } from '../connectors/protocol/database.ts';
import { EmbeddedLog } from '../log/embedded/embedded-log.ts';
import { storagePath } from '../log/embedded/storage.ts';
import type { Log } from '../log/log.ts';

const PARTITION_BYTES = 128 * 2 ** 20;
const PARTITIONS_MAX = 32;

// A table's size includes that of its partitions in Postgres.
const SIZES = `
  SELECT coalesce(sum(pg_table_size(member)), 0)::float8 AS bytes
  FROM unnest($1::int[], $2::oid[]) AS members (position, member) GROUP BY position ORDER BY position`;

/** Gives the least power of two at which a partition starts with at most PARTITION_BYTES. */
export function partitionsFor(sizeBytes: number): number {
  let count = 1;
  while (count < PARTITIONS_MAX && count * PARTITION_BYTES < sizeBytes) count *= 2;
  return count;
}

export async function partitionsBySize(database: Database, tables: readonly SourceTable[]): Promise<number[]> {
  const positions = tables.flatMap(({ members }, position) => members.map(() => position));
  const oids = tables.flatMap(({ members }) => members);
  const sizes = await database.query<{ bytes: number }>('measure the tables', SIZES, [positions, oids]);
  return sizes.map(({ bytes }) => partitionsFor(bytes));
}

/** Gives the count of each topic that exists, which can never change. It gives undefined if the log cannot be read. */
export async function existingPartitions(
  topics: readonly string[],
  brokers: readonly string[] | undefined,
  embeddedDirectory: string,
): Promise<Map<string, number> | undefined> {
  const counts = new Map<string, number>();
  if (!brokers && !existsSync(storagePath(embeddedDirectory))) return counts;
  let log: Log | undefined;
  try {
    log = brokers
      ? await (await import('../log/kafka/kafka-log.ts')).KafkaLog.open({ brokers })
      : new EmbeddedLog(embeddedDirectory);
    for (const topic of topics) {
      const ranges = await log.ranges(topic);
      if (ranges) counts.set(topic, ranges.length);
    }
    return counts;
  } catch (error) {
    if (!(error instanceof EvertError)) throw error;
    return undefined;
  } finally {
    log?.close();
  }
}

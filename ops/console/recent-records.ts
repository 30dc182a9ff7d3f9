// Reads the last records of a topic, for a person to look at.

import type { SourceConfig } from '../../config/config.ts';
import type { Deployment } from '../../pipeline/deployment.ts';
import { decodedRecords, type TailRecord } from '../tail.ts';

export interface RecentRecord extends Omit<TailRecord, 'value' | 'headers'> {
  /** The value as JSON text. It is left out for a deleted row, and where there is an `error`. */
  readonly contents?: string;
}

const RECORDS_SHOWN = 20;
const TEXT_LENGTH_MAX = 4000;
/** Commit markers, aborted records and compaction leave offsets empty, so a read that finds too few reaches further. */
const OFFSETS_READ = [2 * RECORDS_SHOWN, 50 * RECORDS_SHOWN];

export function shortened(text: string): string {
  const excess = text.length - TEXT_LENGTH_MAX;
  return excess > 0 ? `${text.slice(0, TEXT_LENGTH_MAX)}… and ${excess} more characters` : text;
}

function forDisplay({ value, key, ...rest }: TailRecord): RecentRecord {
  return { ...rest, key: key && shortened(key), contents: value ? shortened(JSON.stringify(value)) : undefined };
}

function newestFirst(a: RecentRecord, b: RecentRecord): number {
  return Date.parse(b.time) - Date.parse(a.time) || b.offset - a.offset;
}

export async function recentRecords(
  deployment: Deployment,
  source: SourceConfig,
  signal: AbortSignal,
): Promise<RecentRecord[]> {
  const ranges = await deployment.log.ranges(source.topic);
  if (!ranges) return [];
  const until = ranges.map(({ end }) => end);
  let newest: RecentRecord[] = [];
  for (const offsets of OFFSETS_READ) {
    const from: number[] = ranges.map(({ start, end }) => Math.max(start, end - offsets));
    newest = [];
    for await (const records of decodedRecords(deployment, source, { from, until, signal })) {
      const last = records.slice(-RECORDS_SHOWN).map(forDisplay);
      newest = [...newest, ...last].sort(newestFirst).slice(0, RECORDS_SHOWN);
    }
    signal.throwIfAborted();
    if (newest.length === RECORDS_SHOWN || ranges.every(({ start }, partition) => from[partition] === start)) break;
  }
  return newest;
}

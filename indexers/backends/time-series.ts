// A time series keeps its events in shards. Shard N holds the times from N shard lengths after 1970 up to N + 1.
import type { DocumentChange, GenerationSpec, Scalar, TimeSeries } from './backend.ts';
import { filterValue } from './field-values.ts';
import type { Condition } from './selection.ts';

/** SQLite walks all its tables to add one, hence this limit. The longest retention and the shards ahead fit in it. */
export const SHARDS_MAX = 1200;
/** An event whose time lies more shards than this after its record's timestamp is rejected. */
export const SHARDS_AHEAD_MAX = 100;

/** A period includes both its ends, and is empty if `fromMs` is after `toMs`. */
export interface Period {
  readonly fromMs: number;
  readonly toMs: number;
}

type Sharded = Pick<GenerationSpec, 'fields' | 'timeSeries'>;

const ALL_TIME: Period = { fromMs: -Infinity, toMs: Infinity };
const NO_TIME: Period = { fromMs: Infinity, toMs: -Infinity };

const msOf = (micros: unknown): number => Number((micros as bigint) / 1000n);

export function shardAt({ shardMs }: TimeSeries, timeMs: number): number {
  return Math.floor(timeMs / shardMs);
}

/** Gives NaN for a document that has no time. */
export function shardOf({ fields, timeSeries }: Sharded, document: Pick<DocumentChange, 'values'>): number {
  const time = document.values?.[timeSeries!.field] as Scalar | null;
  // Date.parse reads the usual spelling several times as fast as our own parser.
  if (typeof time === 'string' && /^\d{4}-.*Z$/.test(time)) return shardAt(timeSeries!, Date.parse(time));
  const micros = time === null ? undefined : filterValue(fields[timeSeries!.field]!, time);
  return micros === undefined ? NaN : shardAt(timeSeries!, msOf(micros));
}

export function byShard(generation: Sharded, documents: readonly DocumentChange[]): Map<number, DocumentChange[]> {
  const shards = new Map<number, DocumentChange[]>();
  for (const document of documents) {
    const shard = shardOf(generation, document);
    const known = shards.get(shard);
    if (known) known.push(document);
    else shards.set(shard, [document]);
  }
  return shards;
}

/** The shards before this one have expired: all of their times are older than the retention. */
export function firstShardKept(series: TimeSeries | undefined, nowMs: number): number {
  return series ? Math.max(0, shardAt(series, nowMs - series.retentionMs)) : 0;
}

/** Gives a period outside which the condition holds for no value of the field. */
export function periodOf(condition: Condition, field: number): Period {
  const hull = (periods: readonly Period[]): Period =>
    periods.reduce((a, b) => ({ fromMs: Math.min(a.fromMs, b.fromMs), toMs: Math.max(a.toMs, b.toMs) }), NO_TIME);
  if ('parts' in condition) {
    const periods = condition.parts.map((part) => periodOf(part, field));
    if (condition.kind === 'any') return hull(periods);
    return periods.reduce(
      (a, b) => ({ fromMs: Math.max(a.fromMs, b.fromMs), toMs: Math.min(a.toMs, b.toMs) }),
      ALL_TIME,
    );
  }
  if (condition.kind === 'in' && condition.field === field)
    return hull(condition.values.map((micros) => ({ fromMs: msOf(micros), toMs: msOf(micros) })));
  if (condition.kind !== 'range' || condition.field !== field) return ALL_TIME;
  const { gt, gte, lt, lte } = condition.bounds;
  const first = gte ?? gt;
  const last = lte ?? (lt === undefined ? undefined : (lt as bigint) - 1n);
  return { fromMs: first === undefined ? -Infinity : msOf(first), toMs: last === undefined ? Infinity : msOf(last) };
}

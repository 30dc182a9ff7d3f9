// The order of a join's lookups, and the repartitions between them.
import { digest } from '../base/digest.ts';
import type { JoinConfig, LookupConfig } from '../config/config.ts';
import { partitionsOf } from '../config/joins.ts';
import type { Names } from '../coordination/names.ts';
import { versionedName } from '../coordination/progress.ts';

const LABEL_LENGTH_MAX = 60;

export interface Stop {
  readonly lookup: LookupConfig;
  /** The fields that hold its key, as dotted paths. */
  readonly on: readonly string[];
  /** Tells keys apart whose texts can differ for the same values. */
  readonly kinds: string;
  /** Undefined where every task holds the table whole. */
  readonly partitions: number | undefined;
}

/** Leads to the partition of the lookups that follow. */
export interface Hop {
  readonly topic: string;
  readonly partitions: number;
  /** False where the stream is partitioned so already, and only a stray record takes it. */
  readonly isRepartition: boolean;
}

/** The fields that the input's records are partitioned by, as far as the config says. */
export function keyOf({ input: stream }: JoinConfig): string | undefined {
  if (stream.kind === 'stream') return stream.key?.map(({ names }) => names.join('.')).join();
  if (stream.kind !== 'join') return undefined;
  return stream.key?.join() ?? (stream.select || stream.operator?.by ? undefined : keyOf(stream));
}

/**
 * Lookups on the same fields need the same earlier results, so each such group can be made in one place.
 * Taking the stream's own group first then leaves one repartition for each other group, which is the fewest.
 */
export function route<Own extends Stop>(
  names: Names,
  join: JoinConfig,
  stops: readonly Own[],
): (Own & { hop?: Hop })[] {
  const groupOf = ({ on, kinds, partitions }: Stop): string => JSON.stringify([on, kinds, partitions]);
  const isStreams = ({ on, partitions }: Stop): boolean =>
    partitions === partitionsOf(join.input) && on.join().toLowerCase() === keyOf(join)?.toLowerCase();
  const waiting = [...stops];
  const ordered: (Own & { hop?: Hop })[] = [];
  for (let group: string | undefined; waiting.length > 0; ) {
    const ready = waiting.filter(
      ({ on }) => !waiting.some(({ lookup }) => on.some((path) => path.startsWith(`${lookup.name}.`))),
    );
    const here = ready.find((stop) => stop.partitions === undefined || groupOf(stop) === group);
    const stop = here ?? ready.find(isStreams) ?? ready[0]!;
    waiting.splice(waiting.indexOf(stop), 1);
    if (here) {
      ordered.push(stop);
      continue;
    }
    const fields = stop.on.join('-').toLowerCase().slice(0, LABEL_LENGTH_MAX);
    const plain = names.internal('repartition', versionedName(join), `${fields}.${stop.partitions}`);
    const topic = ordered.some(({ hop }) => hop?.topic === plain) ? `${plain}.${digest(groupOf(stop), 4)}` : plain;
    ordered.push({
      ...stop,
      hop: { topic, partitions: stop.partitions!, isRepartition: group !== undefined || !isStreams(stop) },
    });
    group = groupOf(stop);
  }
  return ordered;
}

import type { Span } from '../base/bytes.ts';

const SEED = 0x9747b28c;
const MIX = 0x5bd1e995;

/** MurmurHash2 with Kafka's seed. */
export function murmur2({ buffer, start, end }: Span): number {
  let hash = SEED ^ (end - start);
  let at = start;
  for (; at + 4 <= end; at += 4) {
    const word = Math.imul(
      buffer[at]! | (buffer[at + 1]! << 8) | (buffer[at + 2]! << 16) | (buffer[at + 3]! << 24),
      MIX,
    );
    hash = Math.imul(hash, MIX) ^ Math.imul(word ^ (word >>> 24), MIX);
  }
  if (at < end) {
    for (let shift = 0; at < end; shift += 8) hash ^= buffer[at++]! << shift;
    hash = Math.imul(hash, MIX);
  }
  hash = Math.imul(hash ^ (hash >>> 13), MIX);
  return hash ^ (hash >>> 15);
}

/** The partition that Kafka's Java client chooses for this key. */
export function partitionFor(key: Span, partitions: number): number {
  return partitionOfHash(murmur2(key), partitions);
}

export function partitionOfHash(hash: number, partitions: number): number {
  return (hash & 0x7fffffff) % partitions;
}

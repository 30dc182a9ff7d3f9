import { compare } from '../../store/compare.ts';
import type { FollowerDependencies } from '../backends/backends.ts';
import { generationRows } from './generation-rows.ts';
import type { Generation } from './generations.ts';
import type { ContentCheck } from './verification.ts';

const DIFFERENCES_KEPT = 20;
const REJECTS_KEPT = 50;
const KEY_LENGTH_MAX = 200;

const hex = (digest: number): string => digest.toString(16).padStart(8, '0');

/** Compares a generation's documents with its topic. Throws if the generation cannot be read. */
export async function checkContent(
  dependencies: FollowerDependencies,
  generation: Generation,
  signal: AbortSignal,
): Promise<ContentCheck> {
  const copy = generationRows(dependencies, generation, signal);
  const found = await compare(dependencies.source, copy, undefined, signal);
  if (typeof found === 'string') throw new Error(found);
  const { position, held, logged, changedSince } = found.totals;
  const backend = await dependencies.backends.get(generation.definition.backend);
  const { rejected = 0, rejects = [] } = (await backend.checkpoint(generation)) ?? {};
  return {
    position,
    count: held.count,
    digest: hex(held.digest),
    expectedCount: logged.count,
    expectedDigest: hex(logged.digest),
    changedSince,
    differing: found.differing,
    differences: found.differences
      .slice(0, DIFFERENCES_KEPT)
      .map(({ key, kind }) => ({ key: key.slice(0, KEY_LENGTH_MAX), kind })),
    rejected,
    rejects: rejects
      .slice(-REJECTS_KEPT)
      .map(({ id, partition, offset, reason }) => ({ id, partition, offset, reason })),
  };
}

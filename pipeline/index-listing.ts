// An index's generations and their history, as `evert index list` and the console show them.

import { formatCount } from '../base/format.ts';
import { isoTime } from '../base/time.ts';
import type { FieldType } from '../config/file-format.ts';
import { BUILT_IN_BACKEND } from '../config/indexes.ts';
import type { IndexCut } from '../coordination/cuts.ts';
import { type Entry, type Generation, Generations, type IndexState } from '../indexers/generations/generations.ts';
import type { Verification } from '../indexers/generations/verification.ts';
import type { ReadableLog } from '../log/log.ts';
import { lagOf } from '../log/offsets.ts';
import type { Deployment } from './deployment.ts';

export interface GenerationStatus {
  readonly generation: number;
  readonly state: 'live' | 'building' | 'standby';
  /** The percentage of the queries that it answers. */
  readonly percent: number;
  readonly backend: string;
  readonly topic: string;
  readonly documents: number;
  /** How many records could not be indexed. */
  readonly rejected: number;
  /** How many offsets of its topic it has not reached. */
  readonly lag: number;
  /** Only `status` gives it. It is null until the generation has matched its sources once. */
  readonly stalenessSeconds?: number | null;
  /** While it is being built, this gives its progress in offsets. */
  readonly build?: { readonly done: number; readonly total: number; readonly perSecond: number };
  /** Why it does not follow its topic. */
  readonly problem?: string;
  /** Whether a rollback would send every query to it. */
  readonly fallback: boolean;
  readonly verifying: boolean;
  /** The result of its last verification. */
  readonly verification?: Verification;
  readonly createdAt: string;
  readonly fields: Readonly<Record<string, FieldType>>;
}

export interface HistoryLine {
  readonly at: string;
  readonly by: string;
  readonly action: Entry['action'];
  readonly generation: number;
  readonly detail?: string;
}

export interface IndexListing {
  readonly name: string;
  readonly generations: readonly GenerationStatus[];
  /** Only the newest lines are given, and the oldest of them comes first. */
  readonly history: readonly HistoryLine[];
}

const HISTORY_LINES_MAX = 200;

function detailOf(entry: Entry): string | undefined {
  switch (entry.action) {
    case 'create':
    case 'pace':
      return entry.rate === undefined ? undefined : `at most ${formatCount(entry.rate)} a second`;
    case 'cutover':
    case 'rollback':
      return `${entry.percent}%${entry.force ? ', forced' : ''}`;
    case 'verified':
      return entry.verification.ok ? 'passed' : `failed: ${entry.verification.problem}`;
    case 'abandoned':
      return entry.reason;
    default:
      return undefined;
  }
}

function stateOf(generation: Generation, { live }: IndexState): GenerationStatus['state'] {
  if (generation === live) return 'live';
  return generation.isBuilt ? 'standby' : 'building';
}

/** The percentage of the queries that a generation gets. */
export function percentOf(generation: Generation, { live, trial }: IndexState): number {
  if (generation === live) return 100 - (trial?.percent ?? 0);
  return generation === trial?.generation ? trial.percent : 0;
}

export async function listGenerations(
  log: Pick<ReadableLog, 'ranges'>,
  state: IndexState,
  cut: IndexCut | undefined,
): Promise<GenerationStatus[]> {
  const generations: GenerationStatus[] = [];
  for (const generation of state.generations) {
    const { id, number, definition, createdAtMs, verification } = generation;
    const { documents = 0, rejected = 0, offsets, build, problem } = cut?.generations[id] ?? {};
    generations.push({
      generation: number,
      state: stateOf(generation, state),
      percent: percentOf(generation, state),
      backend: definition.backend ?? BUILT_IN_BACKEND,
      topic: definition.topic,
      documents,
      rejected,
      lag: build ? build.total - build.done : await lagOf(log, definition.topic, offsets),
      build,
      problem,
      fallback: generation === state.fallback,
      verifying: generation.awaitsVerification,
      verification,
      createdAt: isoTime(createdAtMs),
      fields: Object.fromEntries(definition.fields.map(({ path, type }) => [path, type])),
    });
  }
  return generations;
}

export async function listIndex(
  { context }: Deployment,
  index: string,
  cut: IndexCut | undefined,
): Promise<IndexListing> {
  const stored = new Generations(context, index);
  const generations = await listGenerations(context.log, await stored.read(), cut);
  const history = stored.ledger.entries.slice(-HISTORY_LINES_MAX).map((entry): HistoryLine => {
    const { atMs, by, action, id } = entry;
    return { at: isoTime(atMs), by, action, generation: stored.all.get(id)!.number, detail: detailOf(entry) };
  });
  return { name: index, generations, history };
}

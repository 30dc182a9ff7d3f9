// An index's generations and their history, as `evert index list` and the console show them.
import { formatCount } from '../base/format.ts';
import { isoTime } from '../base/time.ts';
import type { FieldType } from '../config/file-format.ts';
import { BUILT_IN_BACKEND } from '../config/indexes.ts';
import type { IndexCut } from '../coordination/cuts.ts';
import { type Entry, Generations } from '../indexers/generations/generations.ts';
import type { Verification } from '../indexers/generations/verification.ts';
import { lagOf } from '../log/offsets.ts';
import type { Deployment } from './deployment.ts';

export interface GenerationStatus {
  readonly generation: number;
  readonly state: 'live' | 'building' | 'standby';
  /** Its share of the queries. */
  readonly percent: number;
  readonly backend: string;
  readonly topic: string;
  readonly documents: number;
  /** Records that have been set aside. */
  readonly rejected: number;
  /** Offsets of its topic that it has not reached. */
  readonly lag: number;
  /** While it is being built, in offsets. */
  readonly build?: { readonly done: number; readonly total: number; readonly perSecond: number };
  /** Why it does not follow its topic. */
  readonly problem?: string;
  /** Whether a rollback would send every query to it. */
  readonly fallback: boolean;
  readonly verifying: boolean;
  /** The last. */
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
  /** The newest lines, oldest first. */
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

export async function listIndex(
  { context }: Deployment,
  index: string,
  cut: IndexCut | undefined,
): Promise<IndexListing> {
  const life = new Generations(context, index);
  const { generations: all, live, trial, fallback } = await life.read();
  const generations: GenerationStatus[] = [];
  for (const generation of all) {
    const { id, number, definition, createdAtMs, isBuilt, verification } = generation;
    const { documents = 0, rejected = 0, offsets, build, problem } = cut?.generations[id] ?? {};
    const { percent: share = 0 } = trial ?? {};
    generations.push({
      generation: number,
      state: generation === live ? 'live' : isBuilt ? 'standby' : 'building',
      percent: generation === live ? 100 - share : generation === trial?.generation ? share : 0,
      backend: definition.backend ?? BUILT_IN_BACKEND,
      topic: definition.topic,
      documents,
      rejected,
      lag: build ? build.total - build.done : await lagOf(context.log, definition.topic, offsets),
      build,
      problem,
      fallback: generation === fallback,
      verifying: generation.awaitsVerification,
      verification,
      createdAt: isoTime(createdAtMs),
      fields: Object.fromEntries(definition.fields.map(({ path, type }) => [path, type])),
    });
  }
  const history = life.ledger.entries.slice(-HISTORY_LINES_MAX).map((entry): HistoryLine => {
    const { atMs, by, action, id } = entry;
    return { at: isoTime(atMs), by, action, generation: life.all.get(id)!.number, detail: detailOf(entry) };
  });
  return { name: index, generations, history };
}

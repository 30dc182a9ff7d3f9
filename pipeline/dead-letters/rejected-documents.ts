// An index's dead letters are the documents that its live generation has rejected. They lie in its checkpoint.

import type { IndexConfig } from '../../config/config.ts';
import type { IndexCut } from '../../coordination/cuts.ts';
import type { ProgressFeed } from '../../coordination/progress.ts';
import { type NumberedReject, Rejections } from '../../indexers/feed/rejections.ts';
import { type Generation, Generations } from '../../indexers/generations/generations.ts';
import type { Deployment } from '../deployment.ts';
import { CauseCounts, type WaitingDeadLetters } from './causes.ts';
import { type ClosingCut, NOTHING_CLOSED, stateAt } from './closings.ts';

const UNLISTED = 'it is not among the rejections that can be listed here';

export interface Rejected {
  readonly generation: Generation;
  readonly listed: readonly NumberedReject[];
  /** Those that are only counted have numbers below `unlistedBefore`. */
  readonly unlisted: number;
  readonly unlistedBefore: number;
  /** The number that the next rejection gets. */
  readonly before: number;
}

export class RejectedDocuments {
  private readonly feed: ProgressFeed<IndexCut>;
  private readonly generations: Generations;
  private known: { readonly version: string; readonly rejected: Rejected } | undefined;

  constructor(
    private readonly deployment: Deployment,
    index: IndexConfig,
  ) {
    this.feed = deployment.context.feed(index);
    this.generations = new Generations(deployment.context, index.name);
  }

  /** Gives undefined if there are none. The back end is asked only when the index's cut says that they have changed. */
  async read(): Promise<Rejected | undefined> {
    const cuts = (await this.feed.refresh(this.deployment.log))?.cut?.generations ?? {};
    if (Object.values(cuts).every(({ rejected, cleared = 0 }) => rejected === cleared)) return undefined;
    const { live, generations } = await this.generations.read();
    const generation = live ?? generations.at(-1);
    const { rejected = 0, cleared = 0 } = (generation && cuts[generation.id]) ?? {};
    if (!generation || rejected === cleared) return undefined;
    const version = `${generation.id} ${rejected} ${cleared}`;
    if (this.known?.version === version) return this.known.rejected;
    // The back end may be down or on another machine, and the cut then still gives their number.
    const checkpoint = await this.deployment.backends
      .get(generation.definition.backend)
      .then((backend) => backend.checkpoint(generation))
      .catch(() => undefined);
    const rejections = new Rejections(checkpoint ?? { rejected, cleared, rejects: [] });
    const { rejects: listed, unlistedBefore, ...counts } = rejections.stored;
    const unlisted = counts.rejected - counts.cleared - listed.length;
    const found = { generation, listed, unlisted, unlistedBefore, before: counts.rejected };
    if (checkpoint && counts.rejected === rejected && counts.cleared === cleared)
      this.known = { version, rejected: found };
    return found;
  }
}

export function closingsFor({ generation }: Rejected, cut: ClosingCut | undefined): ClosingCut {
  return cut?.generation === generation.id ? cut : { ...NOTHING_CLOSED, generation: generation.id };
}

export function countRejected(rejected: Rejected, stored: ClosingCut | undefined): WaitingDeadLetters {
  const { listed, unlisted, unlistedBefore, before } = rejected;
  const cut = closingsFor(rejected, stored);
  const counts = new CauseCounts();
  if (stateAt(cut, unlistedBefore - 1, UNLISTED) === 'waiting') counts.add(UNLISTED, unlisted);
  for (const { number, reason } of listed) if (stateAt(cut, number, reason) === 'waiting') counts.add(reason, 1);
  return counts.summary(before);
}

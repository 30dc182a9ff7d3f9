import type { EventTime } from '../../coordination/cuts.ts';

/** The events that a worker's tasks have taken since the epoch began. */
export interface Taken {
  readonly latestMs: number;
  readonly count: number;
}

/**
 * Decides how far windows close and timers fire when some partitions are idle. An idle partition blocks nothing, but it
 * may be just about to wake, as when a file of old events is being stored. So its idleness counts only for the events
 * that the tasks had taken `idleMs` earlier. Time runs on to the present only if they have taken none since.
 */
export class Idleness {
  /** What had been taken at a moment that lies at least `idleMs` back. */
  private aged: Taken | undefined;
  /** It becomes `aged` once `idleMs` have passed since `atMs`. */
  private aging: Taken & { readonly atMs: number };

  constructor(
    private readonly idleMs: number,
    nowMs: number,
  ) {
    this.aging = { latestMs: 0, count: 0, atMs: nowMs };
  }

  watermarkMs({ timeMs, quietAtMs: idleAtMs }: EventTime, taken: Taken, nowMs: number): number {
    if (idleAtMs === undefined) return timeMs;
    if (this.idleMs === 0) return Math.min(timeMs, idleAtMs);
    if (idleAtMs >= this.aging.atMs + this.idleMs) {
      this.aged = this.aging;
      this.aging = { ...taken, atMs: nowMs };
    } else if (this.aging.count === this.aged?.count && taken.count > this.aging.count) {
      // `aging` holds no event that `aged` lacks, so the wait for the new events can start at once.
      this.aging = { ...taken, atMs: nowMs };
    }
    return Math.min(timeMs, this.aged?.count === taken.count ? idleAtMs : (this.aged?.latestMs ?? 0));
  }
}

import type { EventTime } from '../../coordination/cuts.ts';

interface Taken {
  readonly latestMs: number;
  readonly count: number;
}

/**
 * The time up to which windows close and timers fire. A quiet partition holds nothing up, but it may be just about to
 * wake, as when a file of old events is being stored. So its silence counts only against the events that the tasks
 * had taken `idleMs` before, and lets time run on to the present only if they have taken none since.
 */
export class Watermark {
  private ripe: Taken | undefined;
  private ripening: Taken & { readonly atMs: number };

  constructor(
    private readonly idleMs: number,
    nowMs: number,
  ) {
    this.ripening = { latestMs: 0, count: 0, atMs: nowMs };
  }

  /** `taken` counts from the start of the term. */
  timeMs({ timeMs, quietAtMs }: EventTime, taken: Taken, nowMs: number): number {
    if (quietAtMs === undefined) return timeMs;
    if (this.idleMs === 0) return Math.min(timeMs, quietAtMs);
    if (quietAtMs >= this.ripening.atMs + this.idleMs) {
      this.ripe = this.ripening;
      this.ripening = { ...taken, atMs: nowMs };
    } else if (this.ripening.count === this.ripe?.count && taken.count > this.ripening.count) {
      // It had nothing to wait for.
      this.ripening = { ...taken, atMs: nowMs };
    }
    return Math.min(timeMs, this.ripe?.count === taken.count ? quietAtMs : (this.ripe?.latestMs ?? 0));
  }
}

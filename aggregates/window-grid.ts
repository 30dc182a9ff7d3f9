// Finds the tumbling or hopping windows that a time is in, on the clock of UTC or of a named zone.

import { DAY_MS, HOUR_MS, WEEK_MS } from '../base/time.ts';
import { zoneOffsets } from '../sql/time-zones.ts';

/** 1970 began on a Thursday, and weeks begin on Mondays. */
const FIRST_MONDAY_MS = 4 * DAY_MS;
const DAYS_CACHED_MAX = 10_000;

export type Bounds = readonly [startMs: number, endMs: number];

export interface GridShape {
  readonly sizeMs: number;
  readonly everyMs: number;
  readonly timeZone?: string;
}

/** A zone's offsets from UTC before and after a time. They are equal where its clocks do not change. */
interface ClockChange {
  readonly atMs: number;
  readonly beforeMs: number;
  readonly afterMs: number;
}

export class WindowGrid {
  private readonly offsetAt: ((ms: number) => number) | undefined;
  private readonly changesByDay = new Map<number, ClockChange>();

  constructor(private readonly shape: GridShape) {
    this.offsetAt = shape.timeZone === undefined ? undefined : zoneOffsets(shape.timeZone);
  }

  /** Gives at least one window, and the one that ends first comes first. */
  windowsAt(timeMs: number): Bounds[] {
    if (!this.offsetAt) return this.onSteadyClock(timeMs, 0);
    const { sizeMs, everyMs } = this.shape;
    const { atMs, beforeMs, afterMs } = this.changeNear(timeMs);
    const offsetMs = timeMs < atMs ? beforeMs : afterMs;
    // As with date_trunc, an hour that the clocks repeat has windows of its own.
    if (sizeMs <= HOUR_MS && (afterMs - beforeMs) % everyMs === 0) return this.onSteadyClock(timeMs, offsetMs);
    // A longer window does not open again when the clocks go back, so the latest time that they have shown counts.
    const shownMs = timeMs < atMs ? timeMs + offsetMs : Math.max(timeMs + offsetMs, atMs + beforeMs - 1);
    const windows = this.onSteadyClock(shownMs, 0).map(([startMs, endMs]) => ({
      bounds: [this.firstShowing(startMs), this.firstShowing(endMs)] as const,
      nextStartMs: this.firstShowing(startMs + everyMs),
    }));
    // A window is known by its start. Of those that begin as the clocks skip ahead, only the last is kept.
    return windows.filter(({ bounds, nextStartMs }) => bounds[0] < nextStartMs).map(({ bounds }) => bounds);
  }

  firstEndMs(timeMs: number): number {
    return this.offsetAt ? this.windowsAt(timeMs)[0]![1] : this.firstEndOnSteadyClock(timeMs, 0);
  }

  private firstEndOnSteadyClock(timeMs: number, offsetMs: number): number {
    const { sizeMs, everyMs } = this.shape;
    const originMs = (everyMs % WEEK_MS === 0 ? FIRST_MONDAY_MS : 0) + sizeMs - offsetMs;
    return originMs + (Math.floor((timeMs - originMs) / everyMs) + 1) * everyMs;
  }

  private onSteadyClock(timeMs: number, offsetMs: number): Bounds[] {
    const { sizeMs, everyMs } = this.shape;
    const windows: Bounds[] = [];
    const firstEndMs = this.firstEndOnSteadyClock(timeMs, offsetMs);
    for (let endMs = firstEndMs; endMs - sizeMs <= timeMs; endMs += everyMs) windows.push([endMs - sizeMs, endMs]);
    return windows;
  }

  /** Gives the first instant at which the zone's clocks show this time or a later one. */
  private firstShowing(localMs: number): number {
    const { atMs, beforeMs, afterMs } = this.changeNear(localMs);
    return localMs - beforeMs < atMs ? localMs - beforeMs : Math.max(atMs, localMs - afterMs);
  }

  /** Looks two days to each side, which is more than any offset. No zone changes its clocks twice in that time. */
  private changeNear(ms: number): ClockChange {
    const day = Math.floor(ms / DAY_MS);
    const known = this.changesByDay.get(day);
    if (known) return known;
    const offsetAt = this.offsetAt!;
    let earlyMs = (day - 2) * DAY_MS;
    let atMs = (day + 3) * DAY_MS;
    const beforeMs = offsetAt(earlyMs);
    const afterMs = offsetAt(atMs);
    while (beforeMs !== afterMs && atMs - earlyMs > 1) {
      const middleMs = Math.floor((earlyMs + atMs) / 2);
      if (offsetAt(middleMs) === beforeMs) earlyMs = middleMs;
      else atMs = middleMs;
    }
    if (this.changesByDay.size >= DAYS_CACHED_MAX) this.changesByDay.clear();
    const change = { atMs, beforeMs, afterMs };
    this.changesByDay.set(day, change);
    return change;
  }
}

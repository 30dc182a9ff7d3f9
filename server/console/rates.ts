import type { Overview } from '../../ops/overview.ts';

const POINTS_KEPT = 60;
/** A rate is taken over this many looks, so that it does not flicker. */
const SMOOTHING = 3;

/** The server gives counts that only rise. This keeps the last of them, and makes rates of those. */
export class Rates {
  private readonly series = new Map<string, { atMs: number; value: number }[]>();

  take({ atMs, nodes }: Overview): void {
    const note = (key: string, value: number): void => {
      const points = this.series.get(key) ?? [];
      if (points.at(-1)?.atMs === atMs) return;
      // A count falls when its process has been started again.
      const kept = value < (points.at(-1)?.value ?? 0) ? [] : points.slice(1 - POINTS_KEPT);
      this.series.set(key, [...kept, { atMs, value }]);
    };
    for (const { id, written, status, queries = {} } of nodes) {
      const sides = Object.entries(queries);
      note(id, status?.counts?.joined ?? written ?? sides.reduce((sum, [, { ok, error }]) => sum + ok + error, 0));
      for (const [generation, side] of sides)
        for (const [name, value] of Object.entries(side)) note(`${id} ${generation} ${name}`, value);
    }
  }

  history(key: string): number[] {
    const points = this.series.get(key) ?? [];
    return points.slice(1).map(({ atMs, value }, at) => {
      const before = points[Math.max(0, at + 1 - SMOOTHING)]!;
      return ((value - before.value) * 1000) / (atMs - before.atMs);
    });
  }

  perSecond(key: string): number {
    return this.history(key).at(-1) ?? 0;
  }
}

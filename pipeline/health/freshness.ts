// What is known of an output, and how that follows from what is known of its inputs.

import type { Problem } from '../../base/problem.ts';
import { SECOND_MS } from '../../base/time.ts';
import { tuning } from '../../base/tuning.ts';

export interface Freshness {
  /** The newest moment at which it is known to have matched its sources. It is 0 if it never has. */
  readonly matchedAtMs: number;
  /** How long its config lets its watermark stand still, which a reader must then wait out. */
  readonly allowanceMs: number;
  /** A root cause that keeps it from being fresh. */
  readonly stop?: Problem;
  /** A root cause that makes it wrong, though it may be fresh. */
  readonly fault?: Problem;
}

/** A topic that is itself the source: whatever it holds is all that there is to know. */
export const ALWAYS_FRESH: Freshness = { matchedAtMs: Infinity, allowanceMs: 0 };

/** An output is no better than the worst of these. A load, which ends by itself, gives way to any other stop. */
export function worstOf(all: readonly Freshness[]): Freshness {
  const stops = all.flatMap(({ stop }) => stop ?? []);
  return {
    matchedAtMs: Math.min(...all.map(({ matchedAtMs }) => matchedAtMs)),
    allowanceMs: Math.max(0, ...all.map(({ allowanceMs }) => allowanceMs)),
    stop: stops.find(({ code }) => code !== 'LOADING') ?? stops[0],
    fault: all.find(({ fault }) => fault)?.fault,
  };
}

export function isLate(timeMs: number, allowanceMs: number, nowMs: number): boolean {
  return timeMs <= 0 || nowMs - timeMs > tuning.staleAfterMs + allowanceMs;
}

export function stalenessSeconds({ matchedAtMs }: Freshness, nowMs: number): number | null {
  return matchedAtMs > 0 ? Math.max(0, nowMs - matchedAtMs) / SECOND_MS : null;
}

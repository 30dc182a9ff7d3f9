// Moves queries between generations so that no caller sees the index go back in time: all that are concerned
// stand still at one position of the log, until every process has learnt of the move.
import { EvertError } from '../../base/errors.ts';
import { pause, SECOND_MS } from '../../base/time.ts';
import { furthest, lagBehind } from '../../log/offsets.ts';
import type { Backends } from '../backends/backends.ts';
import type { Supervisor } from './supervisor.ts';

/** How old a searcher's knowledge of the ledger may be. */
export const ROUTING_AGE_MS_MAX = 200;
const STAND_STILL_MS = ROUTING_AGE_MS_MAX + 50;
const APPROACH_MS = 10 * SECOND_MS;
const ALIGN_MS = 3 * SECOND_MS;
const POLL_MS = 10;

export interface Move {
  /** Those that will get queries which they did not get before. */
  readonly gaining: readonly Supervisor[];
  /** Those that serve now. One of them may be broken, which is a reason to move. */
  readonly serving: readonly Supervisor[];
  readonly force: boolean;
}

export async function whileAligned(
  backends: Backends,
  { gaining, serving, force }: Move,
  signal: AbortSignal,
  makeMove: () => Promise<void>,
): Promise<void> {
  const all = [...new Set([...gaining, ...serving])];
  // Offsets of different topics cannot be compared.
  const meetingPoints = (): Map<Supervisor, number[]> => {
    const alike = ({ generation }: Supervisor): Supervisor[] =>
      all.filter((other) => other.generation.source === generation.source);
    return new Map(
      all.map((supervisor) => [supervisor, furthest(...alike(supervisor).map(({ follower }) => follower.goal))]),
    );
  };
  const awaitPoints = async (
    points: Map<Supervisor, number[]>,
    awaited: readonly Supervisor[],
    forMs: number,
  ): Promise<void> => {
    const isBehind = (supervisor: Supervisor): boolean =>
      !supervisor.follower.isLevel || lagBehind(supervisor.follower.checkpoint.offsets, points.get(supervisor)!) > 0;
    const isComing = (supervisor: Supervisor): boolean => isBehind(supervisor) && !supervisor.problem;
    for (const endMs = Date.now() + forMs; awaited.some(isComing) && Date.now() < endMs; signal.throwIfAborted())
      await pause(POLL_MS);
    const late = gaining.find((supervisor) => (force ? !supervisor.follower.checkpoint.ready : isBehind(supervisor)));
    if (!late) return;
    const problem = `generation ${late.generation.number} ${late.problem ? `does not follow the log: ${late.problem.replace(/\.$/, '')}` : 'lags behind the one that serves'}`;
    throw new EvertError('INDEX_REFUSED', problem, 'Try again when it has caught up, or give --force.');
  };
  // Most of the way is gone first, while the others still take writes.
  await awaitPoints(meetingPoints(), gaining, force ? ALIGN_MS : APPROACH_MS);
  const points = meetingPoints();
  for (const [{ follower }, point] of points) follower.holdAt(point);
  try {
    await awaitPoints(points, all, ALIGN_MS);
    for (const { generation } of gaining)
      await (await backends.get(generation.definition.backend)).checkpoint(generation);
    await makeMove();
    await pause(STAND_STILL_MS, signal);
  } finally {
    for (const { follower } of all) follower.holdAt(undefined);
  }
}

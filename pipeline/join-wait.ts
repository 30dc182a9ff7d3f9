import type { JoinConfig } from '../config/config.ts';
import type { PartContext } from '../coordination/context.ts';
import { type ConnectorCut, hasSettled, type StageCut } from '../coordination/cuts.ts';
import { endOffsets, lagBehind } from '../log/offsets.ts';
import { writerOf } from '../store/table-source.ts';
import { tablesOf } from './parts.ts';

/** The time of the latest change that a join's tables can hold now. */
async function latestChangeMs(context: PartContext, join: JoinConfig): Promise<number> {
  let timeMs = 0;
  for (const table of tablesOf(join)) {
    if (table.join?.operator) return Date.now();
    const writer = table.join ? undefined : await writerOf(context, table);
    const cut = writer && (await context.feed<ConnectorCut>(writer).refresh(context.log))?.cut;
    timeMs = Math.max(timeMs, cut?.timeMs ?? 0);
  }
  return timeMs;
}

/**
 * Makes the test of whether a join's cut has all that is in its inputs at the first call.
 * `withClock` includes the windows and timers that this makes due, here or in what follows.
 */
export function hasCaughtUp(
  context: PartContext,
  join: JoinConfig,
  { withClock = true } = {},
): (cut: StageCut) => Promise<boolean> {
  const targets = new Map<string, number[]>();
  let [latestMs, readAtMs]: (number | undefined)[] = [];
  return async (cut) => {
    // Each topic's end is taken once the one before is done, so it includes what that one sent on.
    for (const [topic, offsets] of Object.entries(cut.inputs)) {
      if (!targets.has(topic)) targets.set(topic, await endOffsets(context.log, topic));
      if (lagBehind(offsets, targets.get(topic)!) > 0) return false;
    }
    readAtMs ??= Date.now();
    if (withClock && join.isClocked && (cut.clock?.levels.at(-1)?.readAtMs ?? 0) < readAtMs) return false;
    if (join.input.kind !== 'table') return true;
    latestMs ??= await latestChangeMs(context, join);
    return hasSettled(cut, latestMs);
  };
}

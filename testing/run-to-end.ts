import { EvertError } from '../base/errors.ts';
import type { StageConfig } from '../config/config.ts';
import { foldsEvents, sourcesRead, stageWriting } from '../config/graph.ts';
import { listDeadLetters } from '../ops/dead-letters.ts';
import { runParts } from '../ops/run.ts';
import type { Deployment } from '../pipeline/deployment.ts';

/** The stages that a stage depends on, upstream ones first, and then the stage itself. */
export function chainOf(stage: StageConfig): StageConfig[] {
  const upstream = sourcesRead(stage).flatMap((source) => stageWriting(source) ?? []);
  return [...new Set([...upstream.flatMap(chainOf), stage])];
}

/**
 * Runs the stage and those that it depends on until they have caught up. It throws if any of them has a dead letter.
 */
export async function runToEnd(deployment: Deployment, last: StageConfig): Promise<void> {
  const stages = chainOf(last);
  // A lookup gets the newest rows of an aggregate or a fold. Those run to their end first, or the result would depend
  // on timing.
  for (const stage of stages.filter((one) => one === last || foldsEvents(one))) {
    await runParts(deployment, chainOf(stage), { untilCaughtUp: true });
  }
  for (const stage of stages) {
    for await (const [deadLetter] of listDeadLetters(deployment, stage, new AbortController().signal)) {
      throw new EvertError(
        'BAD_RECORD',
        `a record became a dead letter of ${stage.name}: ${deadLetter!.reason}`,
        'Correct the event or the join.',
      );
    }
  }
}

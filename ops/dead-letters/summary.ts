import type { PartConfig } from '../../config/config.ts';
import { countDeadLetters } from '../../pipeline/dead-letters/counter.ts';
import { deadLetterFix, nameInCommands } from '../../pipeline/dead-letters/problem.ts';
import type { Deployment } from '../../pipeline/deployment.ts';
import { type DeadLetter, listDeadLetters } from './list.ts';

export interface DeadLetterSummary {
  readonly name: string;
  readonly count: number;
  readonly before: number;
  readonly fix: string;
  readonly causes: readonly { readonly cause: string; readonly count: number; readonly oldest: DeadLetter[] }[];
}

/** Counts the waiting dead letters by cause, and gives up to `limit` of each. */
export async function summarizeDeadLetters(
  deployment: Deployment,
  part: PartConfig,
  limit: number,
  signal: AbortSignal,
): Promise<DeadLetterSummary> {
  const waiting = await countDeadLetters(deployment, part);
  const causes = waiting.causes.map((one) => ({ ...one, oldest: [] as DeadLetter[] }));
  for (const { cause, count, oldest } of causes) {
    const wanted = Math.min(limit, count);
    for await (const some of listDeadLetters(deployment, part, signal, { cause }))
      if (oldest.push(...some.slice(0, wanted - oldest.length)) >= wanted) break;
  }
  const name = nameInCommands(deployment.config, part);
  return { name, ...waiting, fix: deadLetterFix(part, waiting, name), causes };
}

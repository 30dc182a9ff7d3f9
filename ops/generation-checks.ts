import { formatCount } from '../base/format.ts';
import { HOUR_MS } from '../base/time.ts';
import { tuning } from '../base/tuning.ts';
import type { IndexConfig } from '../config/config.ts';
import type { IndexCut } from '../coordination/cuts.ts';
import { chooseGeneration, refuse } from '../indexers/generations/decisions.ts';
import type { Generation, Generations } from '../indexers/generations/generations.ts';
import type { Verification } from '../indexers/generations/verification.ts';
import { endOffsets, lagBehind } from '../log/offsets.ts';
import type { CatchUp } from '../pipeline/catch-up.ts';

/** A cutover accepts a verification that passed less than this long ago. */
const VERIFICATION_VALID_MS = HOUR_MS;

function describeLag(problem: string | undefined, lag: number): string | undefined {
  if (problem) return `does not follow the log: ${problem.replace(/\.$/, '')}`;
  return lag > 0 ? `lags by ${formatCount(lag)} offsets` : undefined;
}

/** Checks whether a generation is fit to answer queries. The index's owner must be running meanwhile. */
export class GenerationChecks {
  constructor(
    private readonly index: IndexConfig,
    private readonly generations: Generations,
    private readonly catchUp: CatchUp,
  ) {}

  /** Gives the generation a while to reach its topic's present end. If it does not, this returns the reason. */
  async awaitTopicEnd({ id, definition }: Generation): Promise<string | undefined> {
    const ends = await endOffsets(this.catchUp.deployment.log, definition.topic);
    let deadlineMs: number | undefined;
    let whyBehind: string | undefined;
    await this.catchUp.until<IndexCut>(this.index, ({ generations }) => {
      const { offsets, problem, hasStopped } = generations[id] ?? {};
      // The time counts from the first cut, so that an owner's start does not use it up.
      deadlineMs ??= Date.now() + tuning.cutoverLagWaitMs;
      whyBehind = describeLag(problem, lagBehind(offsets, ends));
      return (whyBehind === undefined && offsets?.length !== 0) || hasStopped || Date.now() > deadlineMs;
    });
    return whyBehind;
  }

  /** Asks the owner for a verification, and waits for its result. */
  async verify(target: Generation): Promise<Verification> {
    const { index, generations, catchUp } = this;
    catchUp.deployment.context.logger(index.name, `verifying generation ${target.number}`);
    await generations.record(() => (target.awaitsVerification ? undefined : { action: 'verify', id: target.id }));
    await catchUp.until(
      index,
      async () => !chooseGeneration(index.name, await generations.read(), target.number).awaitsVerification,
    );
    return target.verification!;
  }

  /** Refuses unless the generation has caught up and has passed a recent verification. */
  async requireFit(target: Generation): Promise<Verification> {
    const subject = `generation ${target.number} of ${this.index.name}`;
    const whyBehind = await this.awaitTopicEnd(target);
    if (whyBehind) refuse(`${subject} ${whyBehind}`, 'Try again when it has caught up, or give --force.');
    const last = target.verification;
    const isValid = last?.ok && Date.now() - Date.parse(last.at) < VERIFICATION_VALID_MS;
    const verification = isValid ? last : await this.verify(target);
    if (!verification.ok)
      refuse(
        `${subject} fails verification: ${verification.problem}`,
        '`evert index verify` says more. To go on anyway, give --force.',
      );
    return verification;
  }
}

// Ops' commands. Each records a step in the index's ledger, and waits for the index's owner to carry it out.

import { randomUUID } from 'node:crypto';
import { EvertError } from '../base/errors.ts';
import { formatCount } from '../base/format.ts';
import { HOUR_MS } from '../base/time.ts';
import { tuning } from '../base/tuning.ts';
import type { IndexConfig } from '../config/config.ts';
import { tableOf } from '../config/graph.ts';
import type { IndexCut } from '../coordination/cuts.ts';
import {
  chosen,
  dropTarget,
  isMet,
  mayIntend,
  rebuildUnderWay,
  refuse,
  rollbackTarget,
} from '../indexers/generations/decisions.ts';
import type { Definition } from '../indexers/generations/definition.ts';
import { type Generation, Generations, type Intent, type Step } from '../indexers/generations/generations.ts';
import { sourceOf } from '../indexers/generations/run-index.ts';
import type { Verification } from '../indexers/generations/verification.ts';
import { endOffsets, lagBehind, startOffsets } from '../log/offsets.ts';
import type { CatchUp } from '../pipeline/catch-up.ts';
import type { Deployment } from '../pipeline/deployment.ts';
import { type IndexListing, listIndex } from '../pipeline/index-listing.ts';
import { awaitGenerations } from '../pipeline/kinds/search-index.ts';
import { shapesInLog } from '../pipeline/kinds.ts';
import { withOwner } from '../pipeline/with-owner.ts';
import { findTable } from '../store/table-source.ts';
import { checkRate } from './rate.ts';

export interface IndexOutcome {
  readonly index: string;
  readonly generation: number;
  readonly status: 'building' | 'built' | 'planned' | 'split' | 'live' | 'already-live' | 'dropped';
  /** Of the queries, unless it is all of them. */
  readonly percent?: number;
  /** What a dry run went by. */
  readonly verification?: Verification;
}

export type VerifyOutcome = Pick<IndexOutcome, 'index' | 'generation'> & Verification;

export interface GenerationOptions {
  /** Its number. */
  readonly generation?: number;
}

export interface ForceOptions {
  readonly force?: boolean;
}

export interface RebuildOptions extends ForceOptions {
  /** Documents a second. */
  readonly rate?: number;
}

export interface CutoverOptions extends GenerationOptions, ForceOptions {
  readonly percent?: number;
  readonly dryRun?: boolean;
}

const VERIFICATION_GOOD_MS = HOUR_MS;

export class IndexControl {
  private readonly generations: Generations;
  private readonly name: string;

  constructor(
    private readonly deployment: Deployment,
    private readonly config: IndexConfig,
    private readonly signal?: AbortSignal,
    by?: string,
  ) {
    this.name = config.name;
    this.generations = new Generations(deployment.context, config.name, by);
  }

  async list(): Promise<IndexListing> {
    const { context } = this.deployment;
    return listIndex(this.deployment, this.name, (await context.feed<IndexCut>(this.config).refresh(context.log))?.cut);
  }

  /** Asks for a generation to the config's definition beside the live one. */
  async startRebuild({ rate, force }: RebuildOptions = {}): Promise<IndexOutcome> {
    checkRate(rate);
    const definition = await this.define(force);
    const source = await sourceOf(this.deployment, definition);
    let id: string;
    await this.generations.record((state): Step | undefined => {
      const underWay = rebuildUnderWay(this.name, state, definition, source);
      id = underWay?.id ?? randomUUID();
      if (!underWay) return { action: 'create', id, definition, source, rate };
      return underWay.rate === rate ? undefined : { action: 'pace', id, rate };
    });
    await this.generations.read();
    return this.outcome(this.generations.all.get(id!)!, 'building');
  }

  /** Returns when the new generation has caught up. */
  async rebuild(options?: RebuildOptions): Promise<IndexOutcome> {
    const { generation: number } = await this.startRebuild(options);
    await this.withOwner((catchUp) =>
      awaitGenerations(catchUp, this.config, (generation) => generation.number === number),
    );
    return this.outcome(chosen(this.name, await this.generations.read(), number), 'built');
  }

  async verify({ generation }: GenerationOptions = {}): Promise<VerifyOutcome> {
    const target = this.requireBuilt(chosen(this.name, await this.generations.read(), generation));
    const verification = await this.withOwner(async (catchUp) => {
      await this.lagOf(catchUp, target);
      return this.verifyNow(catchUp, target);
    });
    return { index: this.name, generation: target.number, ...verification };
  }

  async cutover({ generation, percent = 100, force = false, dryRun }: CutoverOptions = {}): Promise<IndexOutcome> {
    if (!Number.isInteger(percent) || percent < 0 || percent > 100)
      throw new EvertError('BAD_USAGE', 'percent is not a whole number from 0 to 100', 'Correct it.');
    const state = await this.generations.read();
    const target = this.requireBuilt(chosen(this.name, state, generation));
    if (target === state.live && percent < 100)
      refuse(`generation ${target.number} of ${this.name} is live`, 'Give a share to another one, with --generation.');
    const intent: Intent = { action: 'cutover', id: target.id, percent, force };
    const share = target === state.live ? 100 : target === state.trial?.generation ? state.trial.percent : 0;
    return this.withOwner(async (catchUp) => {
      const verification = percent > share && !force ? await this.assertFit(catchUp, target) : undefined;
      if (dryRun && !isMet(state, intent)) return { ...this.outcome(target, 'planned', percent), verification };
      return this.move(catchUp, target, { ...intent, force: force && !dryRun });
    });
  }

  /** Undoes the last cutover, or ends a split. */
  async rollback({ force = false }: ForceOptions = {}): Promise<IndexOutcome> {
    const target = rollbackTarget(this.name, await this.generations.read());
    return this.withOwner((catchUp) =>
      this.move(catchUp, target, { action: 'rollback', id: target.id, percent: 100, force }),
    );
  }

  /** Deletes the one generation that is not live, or the one with this number. */
  async drop({ generation }: GenerationOptions = {}): Promise<IndexOutcome> {
    let target: Generation;
    await this.generations.record((state): Step => {
      target = dropTarget(this.name, state, generation);
      return { action: 'drop', id: target.id };
    });
    const { problem } = await this.withOwner((catchUp) => this.awaitOwner(catchUp));
    if ((await this.generations.read()).dropped.includes(target!))
      refuse(
        `generation ${target!.number} of ${this.name} is dropped, and its owner goes on trying to delete its data`,
        problem ?? '',
      );
    return this.outcome(target!, 'dropped');
  }

  /** Brings the generations that serve up to date, if no process keeps them so. */
  async prepareSearch(): Promise<void> {
    const { context } = this.deployment;
    if (context.hasOwner(this.config, await context.feed(this.config).refresh(context.log))) return;
    const { live, trial } = await this.generations.read();
    const serves = ({ id }: Generation): boolean => !live || id === live.id || id === trial?.generation.id;
    await this.withOwner((catchUp) => awaitGenerations(catchUp, this.config, serves));
  }

  private async define(force = false): Promise<Definition> {
    const { log, backends, config, context, registry } = this.deployment;
    const { from } = this.config;
    const definition = await shapesInLog(this.deployment).definition(this.config);
    const table = tableOf(from);
    const isLoading = table && !(await findTable(context, registry, table))?.cut?.isLoaded;
    if (!definition || isLoading || !(await log.ranges(from.topic)))
      refuse(
        `${from.name} is not whole in the log yet`,
        'Run `evert run` first, until `evert status` shows no copy under way.',
      );
    if (!force && (await startOffsets(log, from.topic)).some((start) => start > 0))
      refuse(
        `the first records of ${from.topic} have been deleted, so a rebuild would lack them`,
        'Give --force to build from those that are left.',
      );
    const { fields, settings } = definition;
    await (await backends.get(definition.backend)).check?.({
      namespace: config.names.namespace,
      index: this.name,
      fields,
      settings,
    });
    return definition;
  }

  private requireBuilt(generation: Generation): Generation {
    if (generation.isBuilt) return generation;
    return refuse(
      `generation ${generation.number} of ${this.name} is still being built`,
      `\`evert index rebuild ${this.name}\` waits for it.`,
    );
  }

  /** Gives the generation a while to reach its topic's present end. Returns why it has not. */
  private async lagOf(catchUp: CatchUp, { id, definition }: Generation): Promise<string | undefined> {
    const ends = await endOffsets(this.deployment.log, definition.topic);
    let [deadlineMs, why] = [0, undefined as string | undefined];
    await catchUp.until<IndexCut>(this.config, ({ generations }) => {
      const { offsets, problem, hasStopped } = generations[id] ?? {};
      const lag = lagBehind(offsets, ends);
      deadlineMs ||= Date.now() + tuning.cutoverLagWaitMs;
      why = problem
        ? `does not follow the log: ${problem.replace(/\.$/, '')}`
        : lag > 0
          ? `lags by ${formatCount(lag)} offsets`
          : undefined;
      return (why === undefined && offsets?.length !== 0) || hasStopped || Date.now() > deadlineMs;
    });
    return why;
  }

  private async assertFit(catchUp: CatchUp, target: Generation): Promise<Verification> {
    const subject = `generation ${target.number} of ${this.name}`;
    const lag = await this.lagOf(catchUp, target);
    if (lag) refuse(`${subject} ${lag}`, 'Try again when it has caught up, or give --force.');
    const last = target.verification;
    const isGood = last?.ok && Date.now() - Date.parse(last.at) < VERIFICATION_GOOD_MS;
    const verification = isGood ? last : await this.verifyNow(catchUp, target);
    if (!verification.ok)
      refuse(
        `${subject} fails verification: ${verification.problem}`,
        '`evert index verify` says more. To go on anyway, give --force.',
      );
    return verification;
  }

  private async verifyNow(catchUp: CatchUp, target: Generation): Promise<Verification> {
    this.deployment.context.logger(this.name, `verifying generation ${target.number}`);
    await this.generations.record(() => (target.awaitsVerification ? undefined : { action: 'verify', id: target.id }));
    await catchUp.until(
      this.config,
      async () => !chosen(this.name, await this.generations.read(), target.number).awaitsVerification,
    );
    return target.verification!;
  }

  private async move(catchUp: CatchUp, target: Generation, intent: Intent): Promise<IndexOutcome> {
    const { generations, name } = this;
    let [isMetAlready, from] = [false, 0];
    await generations.record((state) => {
      from = generations.revision;
      isMetAlready = isMet(state, intent) && !state.intent;
      // Forcing it again takes over an alias.
      return (isMetAlready && !intent.force) || !mayIntend(name, state, intent) ? undefined : intent;
    });
    const { problem } = await this.awaitOwner(catchUp);
    await generations.read();
    const end = generations.ledger.entries
      .slice(from)
      .find(({ action }) => action === 'switched' || action === 'abandoned');
    if (end?.action === 'abandoned')
      refuse(
        `the ${intent.action} of ${name} has failed, and generation ${generations.state.live!.number} serves on`,
        end.reason,
      );
    if (problem) this.deployment.context.logger(name, `warning: ${problem}`);
    return this.outcome(
      target,
      intent.percent < 100 ? 'split' : isMetAlready ? 'already-live' : 'live',
      intent.percent,
    );
  }

  private async awaitOwner(catchUp: CatchUp): Promise<IndexCut> {
    const { revision } = this.generations;
    return catchUp.until<IndexCut>(this.config, (cut) => cut.revision >= revision);
  }

  private withOwner<T>(work: (catchUp: CatchUp) => Promise<T>): Promise<T> {
    return withOwner(this.deployment, this.config, this.signal, work);
  }

  private outcome({ number }: Generation, status: IndexOutcome['status'], percent = 100): IndexOutcome {
    return { index: this.name, generation: number, status, ...(percent < 100 && { percent }) };
  }
}

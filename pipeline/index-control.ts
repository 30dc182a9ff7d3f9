// Ops' commands. Each records a step in the index's ledger, and waits for the index's owner to carry it out.
import { randomUUID } from 'node:crypto';
import { EvertError } from '../base/errors.ts';
import type { IndexConfig } from '../config/config.ts';
import { cutoverTarget, dropTarget, rebuildUnderWay, rollbackTarget } from '../indexers/decisions.ts';
import { type Generation, Generations, type Step } from '../indexers/generations.ts';
import type { IndexCut } from '../log/cuts.ts';
import type { CatchUp } from './catch-up.ts';
import type { Deployment } from './deployment.ts';
import { Shapes } from './shapes.ts';
import { withOwner } from './with-owner.ts';

export interface IndexOutcome {
  readonly index: string;
  readonly generation: number;
  readonly status: 'built' | 'live' | 'already-live' | 'dropped';
}

export class IndexControl {
  private readonly generations: Generations;

  constructor(
    private readonly deployment: Deployment,
    private readonly config: IndexConfig,
    private readonly signal?: AbortSignal,
  ) {
    this.generations = new Generations(deployment.site, config.name);
  }

  /** Builds a generation to the config's definition beside the live one, and returns when it has caught up. */
  async rebuild(): Promise<IndexOutcome> {
    const { name, from } = this.config;
    const definition = await Shapes.inLog(this.deployment).definition(this.config);
    if (!definition || !(await this.deployment.log.ranges(from.topic))) {
      throw new EvertError('INDEX_REFUSED', `${from.name} is not in the log yet`, 'Run `evert run` first.');
    }
    let id: string = randomUUID();
    await this.generations.record((state) => {
      const underWay = rebuildUnderWay(name, state, definition);
      id = underWay?.id ?? id;
      return underWay ? undefined : { action: 'create', id, definition };
    });
    return this.outcome(await this.withOwner((catchUp) => this.awaitGeneration(catchUp, id)), 'built');
  }

  /** Makes the newest generation live, or the one with this number. */
  async cutover(number?: number): Promise<IndexOutcome> {
    return this.makeLive('cutover', cutoverTarget(this.config.name, await this.generations.read(), number));
  }

  /** Makes the generation live that was so before the last cutover. */
  async rollback(): Promise<IndexOutcome> {
    return this.makeLive('rollback', rollbackTarget(this.config.name, await this.generations.read()));
  }

  /** Deletes the one generation that is not live, or the one with this number. */
  async drop(number?: number): Promise<IndexOutcome> {
    let target: Generation;
    await this.generations.record((state): Step => {
      target = dropTarget(this.config.name, state, number);
      return { action: 'drop', id: target.id };
    });
    await this.withOwner((catchUp) => this.awaitRevision(catchUp));
    return this.outcome(target!, 'dropped');
  }

  /** Makes sure that this machine has the live generation, and that it is current if nothing keeps it so. */
  async prepareSearch(): Promise<void> {
    const { site } = this.deployment;
    const latest = await site.feed(this.config).refresh(site.log);
    if (site.isOwnedElsewhere(latest)) {
      const problem = `index ${this.config.name} is served by ${latest!.owner}`;
      throw new EvertError('INDEX_UNAVAILABLE', problem, 'Search there, with the command or over HTTP.');
    }
    if (site.hasOwner(this.config, latest)) return;
    const { live } = await this.generations.read();
    await this.withOwner((catchUp) => catchUp.index(this.config, ({ id }) => !live || id === live.id));
  }

  private async makeLive(action: 'cutover' | 'rollback', target: Generation): Promise<IndexOutcome> {
    let isLiveAlready = this.generations.state.live?.id === target.id;
    await this.withOwner(async (catchUp) => {
      // No query may see the index go back to before the command was given.
      if (!isLiveAlready) await this.awaitGeneration(catchUp, target.id);
      await this.generations.record((state) => {
        isLiveAlready = state.live === cutoverTarget(this.config.name, state, target.number);
        return isLiveAlready ? undefined : { action, id: target.id };
      });
      await this.awaitRevision(catchUp);
    });
    return this.outcome(target, isLiveAlready ? 'already-live' : 'live');
  }

  private async awaitGeneration(catchUp: CatchUp, id: string): Promise<Generation> {
    const find = async (): Promise<Generation> => {
      const generation = (await this.generations.read()).generations.find((other) => other.id === id);
      if (generation) return generation;
      throw new EvertError('INDEX_REFUSED', `the generation of ${this.config.name} was dropped meanwhile`, 'Rebuild.');
    };
    await find();
    await catchUp.index(this.config, (generation) => generation.id === id);
    return find();
  }

  private awaitRevision(catchUp: CatchUp): Promise<void> {
    const { revision } = this.generations;
    return catchUp.until<IndexCut>(this.config, (cut) => cut.revision >= revision);
  }

  private withOwner<T>(work: (catchUp: CatchUp) => Promise<T>): Promise<T> {
    return withOwner(this.deployment, this.config, this.signal, work);
  }

  private outcome({ number }: Generation, status: IndexOutcome['status']): IndexOutcome {
    return { index: this.config.name, generation: number, status };
  }
}

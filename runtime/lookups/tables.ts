import type { PartContext } from '../../coordination/context.ts';
import type { ConnectorCut } from '../../coordination/cuts.ts';
import { type ProgressFeed, progressTopic } from '../../coordination/progress.ts';
import type { JoinPlan } from '../../joins/plan.ts';
import type { Fetched, Position } from '../../log/log.ts';
import type { Stores } from '../engine.ts';
import type { Basis } from '../stage-inputs.ts';
import { TableReplica } from './table-replica.ts';
import type { TableTask } from './table-task.ts';

/** The local tables of one worker, and the cuts of the parts that it reads from. They outlast a term. */
export class Tables implements Stores {
  /** By step. */
  copies: readonly TableReplica[] = [];
  private readonly feeds = new Map<string, ProgressFeed<unknown>>();
  private basis: Basis | undefined;

  constructor(
    private readonly context: PartContext,
    private readonly directory: string,
  ) {}

  /** Keeps the copies that still serve, with their caches. */
  async adopt(basis: Basis, { join, steps }: JoinPlan): Promise<void> {
    const copies = steps.map(
      (step) => new TableReplica(this.context, join, this.directory, step, basis.shapeOf(step.lookup)),
    );
    const kept = copies.map((copy) => this.copies.find(({ identity }) => identity === copy.identity) ?? copy);
    for (const copy of this.copies) if (!kept.includes(copy)) await copy.close();
    this.copies = kept;
    this.basis = basis;
    this.feeds.clear();
    for (const part of [basis.upstream?.part, ...copies.map(({ source }) => source.connector)]) {
      const feed = part && this.context.feed(part);
      if (feed) this.feeds.set(feed.topic, feed);
    }
    for (const feed of this.feeds.values()) await feed.refresh(this.context.log);
  }

  async hold(tasks: readonly number[]): Promise<void> {
    for (const copy of this.copies) await copy.hold(tasks);
  }

  isStored(task: number): boolean {
    return this.copies.some((copy) => copy.isStored(task));
  }

  get reads(): Stores['reads'] {
    return this.tasks.map(({ store }) => store.reads);
  }

  get tasks(): TableTask[] {
    return this.copies.flatMap(({ tasks }) => [...tasks.values()]);
  }

  /** Where to fetch from, once what is in hand has been accepted. Two lookups on one table share its fetches. */
  positions(inHand: readonly Fetched[] = []): Position[] {
    const furthestFirst = this.tasks.flatMap((task) => task.positions()).sort((a, b) => b.offset - a.offset);
    const least = new Map(
      [...this.feeds.values(), ...furthestFirst].map((at): [string, Position] => [`${at.topic}/${at.partition}`, at]),
    );
    for (const { topic, partition, next } of inHand) {
      if (least.has(`${topic}/${partition}`)) least.set(`${topic}/${partition}`, { topic, partition, offset: next });
    }
    return [...least.values()];
  }

  /** Takes in what was fetched for `positions`. False when a schema has changed, so that the plan must be made anew. */
  async accept(results: readonly Fetched[]): Promise<boolean> {
    for (const fetched of results) this.feeds.get(fetched.topic)?.accept(fetched);
    if (this.hasChanged()) return false;
    // All must have ended before a failure closes the stores.
    const outcomes = await Promise.allSettled(this.tasks.map((task) => task.apply(results)));
    for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
    const nowMs = Date.now();
    for (const copy of this.copies) copy.advance(this.cutOf(copy), nowMs);
    return true;
  }

  /** Of the tasks that are held, and never past the clock. */
  get watermarkMs(): number {
    return Math.max(0, Math.min(Date.now(), ...this.tasks.map((task) => task.watermarkMs)));
  }

  get lag(): number {
    return this.copies.reduce((sum, copy) => sum + copy.lag(this.cutOf(copy)), 0);
  }

  async close(): Promise<void> {
    await Promise.all(this.copies.map((copy) => copy.close()));
  }

  /** Of the join or the connector whose output is the stream. */
  get upstreamCut(): unknown {
    const part = this.basis?.upstream?.part;
    return part && this.feeds.get(progressTopic(this.context.names, part))!.latest?.cut;
  }

  private cutOf({ source: { connector } }: TableReplica): ConnectorCut | undefined {
    return (
      connector &&
      (this.feeds.get(progressTopic(this.context.names, connector))!.latest?.cut as ConnectorCut | undefined)
    );
  }

  private hasChanged(): boolean {
    const basis = this.basis!;
    const isAltered = (copy: TableReplica): boolean => {
      const { lookup } = copy.step;
      return this.cutOf(copy)?.tables[lookup.table.topic]?.schemaId !== basis.shapeOf(lookup).cut?.schemaId;
    };
    return basis.upstream?.hasChanged(this.upstreamCut) || this.copies.some(isAltered);
  }
}

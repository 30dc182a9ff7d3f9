// Keeps a record with a new label of an enum from a plan that cannot compare it. A writer commits its records with a cut
// that names their schema, but a reader may get the records first. So the guard reads the cut after each fetch.

import type { PartContext } from '../coordination/context.ts';
import { LiveCut } from '../coordination/live-cut.ts';
import type { PartName, ProgressFeed } from '../coordination/progress.ts';
import { isFresh } from '../coordination/progress.ts';
import { StageFeed } from '../coordination/stage-feed.ts';
import type { WriterCut } from '../coordination/table-cut.ts';
import { isConnectorCut } from '../coordination/table-cut.ts';
import { nextOffset } from '../log/batch-format.ts';
import type { Fetched } from '../log/log.ts';
import { FETCH_WAIT_MS } from '../log/log.ts';
import type { PostgresType } from '../schema/postgres-type.ts';
import type { AvroType } from '../schema/types.ts';

/** A topic that a connector or a stage writes, as a stage's plan knows it. */
export interface PlannedInput {
  readonly topic: string;
  readonly part: PartName;
  readonly type: AvroType;
  /** Whether this cut of the writer's names another schema than the one that the plan was made with. */
  hasNewSchema(cut: WriterCut | undefined): boolean;
}

function holdsEnum(type: PostgresType | undefined): boolean {
  return type !== undefined && (type.labels !== undefined || holdsEnum(type.element));
}

function hasLabels(type: AvroType): boolean {
  if (holdsEnum(type.postgres)) return true;
  if (type.type === 'record') return type.fields.some((field) => hasLabels(field.type));
  if (type.type === 'union') return type.branches.some(hasLabels);
  return type.type === 'array' && hasLabels(type.items);
}

/** Gives undefined for a table's changes, whose offsets are in no cut. */
function endsAt(cut: WriterCut | undefined, topic: string): readonly number[] | undefined {
  return cut && (isConnectorCut(cut) ? cut.tables[topic]?.offsets : cut.outputs[topic]);
}

/** Follows the cuts of one part. */
class WriterWatch {
  private readonly feed: ProgressFeed<WriterCut>;
  private readonly cuts: LiveCut<WriterCut>;

  constructor(
    private readonly context: PartContext,
    private readonly inputs: readonly PlannedInput[],
  ) {
    this.feed = context.feed(inputs[0]!.part);
    this.cuts = new LiveCut(context.log, this.feed);
  }

  async hasNewSchema(results: readonly Fetched[], hasRelayed: boolean, signal: AbortSignal): Promise<boolean> {
    const { feed, cuts } = this;
    // The first round also answers for what the stores took in before it.
    const isFirst = feed.latest === undefined;
    if (!isFirst && (hasRelayed || this.isAheadOfCut(results))) await cuts.poll(0);
    // A transaction ends in one partition after another, so the cut may be readable a moment after its records.
    if (isFirst || this.isAheadOfCut(results)) await feed.refresh(this.context.log, { settled: true, signal });
    while (this.hidesNewerSchema && !signal.aborted) await cuts.poll(FETCH_WAIT_MS);
    return this.inputs.some((input) => input.hasNewSchema(feed.latest?.cut));
  }

  close(): void {
    this.cuts.close();
  }

  /** A stage's cut names the schema of the worker that committed last, which may not have been planned again yet. */
  private get hidesNewerSchema(): boolean {
    const { feed } = this;
    if (!(feed instanceof StageFeed && feed.latest?.cut && isFresh(feed.latest))) return false;
    const { schemaId } = feed.latest.cut;
    for (let task = 0; feed.ofTask(task); task++) if (feed.ofTask(task)!.cut!.schemaId > schemaId) return true;
    return false;
  }

  private isAheadOfCut(results: readonly Fetched[]): boolean {
    return results.some(({ topic, partition, batches }) => {
      const last = batches.at(-1);
      if (!last || !this.inputs.some((input) => input.topic === topic)) return false;
      return nextOffset(last) > (endsAt(this.feed.latest?.cut, topic)?.[partition] ?? 0);
    });
  }
}

export class LabelGuard {
  private constructor(
    private readonly writers: readonly WriterWatch[],
    private readonly internalTopics: readonly string[],
  ) {}

  /** Only a stage that reads an enum has a guard. Its internal topics relay what its other workers have read. */
  static ifNeeded(
    context: PartContext,
    inputs: readonly PlannedInput[],
    internalTopics: readonly string[],
  ): LabelGuard | undefined {
    const byWriter = new Map<string, PlannedInput[]>();
    for (const input of inputs.filter(({ type }) => hasLabels(type))) {
      const { topic } = context.feed(input.part);
      byWriter.set(topic, [...(byWriter.get(topic) ?? []), input]);
    }
    const writers = [...byWriter.values()].map((some) => new WriterWatch(context, some));
    return writers.length > 0 ? new LabelGuard(writers, internalTopics) : undefined;
  }

  /** Whether the plan may take in what was fetched. If not, the stage must be planned again. */
  async admits(results: readonly Fetched[], signal: AbortSignal): Promise<boolean> {
    const hasRelayed = results.some(({ topic, batches }) => batches.length > 0 && this.internalTopics.includes(topic));
    for (const writer of this.writers) if (await writer.hasNewSchema(results, hasRelayed, signal)) return false;
    return !signal.aborted;
  }

  close(): void {
    for (const writer of this.writers) writer.close();
  }
}

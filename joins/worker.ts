import { setImmediate } from 'node:timers/promises';
import { formatCount, PROGRESS_EVERY_MS } from '../base/logger.ts';
import { every, pause, SECOND_MS } from '../base/time.ts';
import type { Claim } from '../log/claim.ts';
import type { JoinCut } from '../log/cuts.ts';
import { FETCH_WAIT_MS, type Fetched, type Offsets, type Reader } from '../log/log.ts';
import { advance } from '../log/offsets.ts';
import type { Site } from '../log/site.ts';
import { Input } from './input.ts';
import { type Joiner, STREAM } from './joiner.ts';
import type { JoinPlan } from './plan.ts';
import type { Tables } from './tables.ts';

/** A trickle is gathered for this long, because a commit costs the same whatever it holds. */
const LINGER_MS = 25;
const COMMIT_BYTES = 8 * 2 ** 20;
const COMMIT_AFTER_MS = 200;
/** Just under the claim's own beat, which would repeat the old watermark. */
const WATERMARK_AFTER_MS = 0.7 * SECOND_MS;
const HELD_BYTES_MAX = 32 * 2 ** 20;
const TRIM_EVERY_MS = 30 * SECOND_MS;
/** Fewer changes than this are the flow of a live table, not a restore. */
const RESTORE_LAG = 10_000;

/** Runs all the tasks of one join: one fetch and one transaction serve them all. */
export class Worker {
  private readonly inputs: readonly Input[];
  private readonly byPartition = new Map<string, Input>();
  private committedAtMs = 0;
  /** The sum of the inputs' offsets at the last commit. They only rise, so it tells whether any has moved. */
  private committedSum = -1;
  private committedWatermarkMs = 0;

  constructor(
    private readonly site: Site,
    private readonly claim: Claim<JoinCut>,
    private readonly plan: JoinPlan,
    private readonly tables: Tables,
    private readonly joiner: Joiner,
    private readonly start: Pick<JoinCut, 'inputs' | 'outputs'>,
  ) {
    const topics = [plan.join.stream.topic, ...plan.steps.map((step) => step.topic)];
    this.inputs = topics.flatMap((topic, index) =>
      start.inputs[topic]!.map((offset, partition) => new Input(STREAM + index, topic, partition, offset)),
    );
    for (const input of this.inputs) this.byPartition.set(`${input.topic}/${input.partition}`, input);
  }

  /** Returns when the claim ends, or a table has changed its shape. */
  async run(): Promise<void> {
    const { site, claim } = this;
    const reader = site.log.reader();
    const [isTrimDue, isReportDue] = [every(TRIM_EVERY_MS), every(PROGRESS_EVERY_MS)];
    try {
      for (let fetching = this.fetch(reader, 0); !claim.signal.aborted; ) {
        const results = await fetching;
        const lingerUntilMs = Date.now() + LINGER_MS;
        if (!(await this.tables.accept(results))) return;
        this.hold(results);
        // With a backlog, the broker works on the next fetch while we work on this one.
        const hasBacklog = results.some(({ offset, next, readableEnd }) => next > offset && next < readableEnd);
        if (hasBacklog) {
          fetching = this.fetch(reader, 0);
          await setImmediate();
        }
        await this.drain();
        await this.commitIfDue(hasBacklog);
        if (isReportDue()) this.report(hasBacklog);
        if (isTrimDue()) await this.trim();
        if (hasBacklog) continue;
        await pause(lingerUntilMs - Date.now(), claim.signal);
        fetching = this.fetch(reader, FETCH_WAIT_MS);
      }
    } finally {
      reader.close();
    }
  }

  private fetch(reader: Reader, waitMs: number): Promise<Fetched[]> {
    const heldBytes = this.inputs.reduce((sum, input) => sum + input.heldBytes, 0);
    const inputs = heldBytes < HELD_BYTES_MAX ? this.inputs.filter((input) => input.hasRoom) : [];
    const fetching = reader.fetch([...this.tables.positions(), ...inputs], waitMs);
    fetching.catch(() => undefined); // The last one is never awaited.
    return fetching;
  }

  private hold(results: readonly Fetched[]): void {
    for (const fetched of results) {
      const { topic, partition, offset, next } = fetched;
      const input = this.byPartition.get(`${topic}/${partition}`);
      if (input && fetched.expired) {
        this.log(
          `offsets ${offset} to ${next - 1} of ${topic}, partition ${partition}, expired before they were joined`,
        );
      }
      input?.accept(fetched);
    }
  }

  private async drain(): Promise<void> {
    for (const input of this.inputs) await input.drain(this.joiner);
    const starved = this.inputs.find(({ awaited }) => awaited && !awaited.isBehind)?.awaited;
    this.claim.waitsFor = starved && this.tables.connectorOf(starved);
  }

  private async commitIfDue(hasBacklog: boolean): Promise<void> {
    const { joiner, claim } = this;
    const { watermarkMs } = this.tables;
    const ageMs = Date.now() - this.committedAtMs;
    const sum = this.inputs.reduce((total, input) => total + input.doneOffset, 0);
    const sizeBytes = joiner.outboxes.reduce((total, outbox) => total + outbox.sizeBytes, 0);
    const isDue =
      sum === this.committedSum
        ? watermarkMs > this.committedWatermarkMs && ageMs >= WATERMARK_AFTER_MS
        : !hasBacklog || sizeBytes >= COMMIT_BYTES || ageMs >= COMMIT_AFTER_MS;
    if (!isDue) return;
    const inputs: Offsets = {};
    for (const { topic, doneOffset } of this.inputs) inputs[topic] = [...(inputs[topic] ?? []), doneOffset];
    const rest = { fingerprint: this.plan.fingerprint, inputs, watermarkMs, counts: structuredClone(joiner.counts) };
    const batches = joiner.outboxes.flatMap((outbox) => outbox.take());
    await claim.commit(batches, (ends) => ({ ...rest, outputs: advance((claim.cut ?? this.start).outputs, ends) }));
    this.committedAtMs = Date.now();
    this.committedSum = sum;
    this.committedWatermarkMs = watermarkMs;
  }

  private report(hasBacklog: boolean): void {
    const { claim, joiner } = this;
    const { lag } = this.tables;
    claim.note = lag > RESTORE_LAG ? `restoring its tables, with ${formatCount(lag)} changes to go` : undefined;
    if (claim.note) this.log(claim.note);
    else if (hasBacklog) this.log(`catching up, with ${formatCount(joiner.counts.joined)} events joined so far`);
    if (joiner.deadLetterNotice) this.log(joiner.deadLetterNotice);
    joiner.deadLetterNotice = undefined;
  }

  /** A step's topic has no retention: its records go once a committed cut has passed them. */
  private async trim(): Promise<void> {
    const { cut } = this.claim;
    for (const { topic } of this.plan.steps) if (cut) await this.site.log.trim(topic, cut.inputs[topic]!);
  }

  private log(message: string): void {
    this.site.logger(this.plan.join.name, message);
  }
}

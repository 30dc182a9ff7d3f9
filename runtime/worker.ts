import { setImmediate } from 'node:timers/promises';
import { formatCount } from '../base/format.ts';
import { PROGRESS_EVERY_MS } from '../base/logger.ts';
import { every, pause } from '../base/time.ts';
import { tuning } from '../base/tuning.ts';
import type { JoinConfig } from '../config/config.ts';
import type { PartContext } from '../coordination/context.ts';
import type { StageCut } from '../coordination/cuts.ts';
import type { Lease } from '../coordination/lease.ts';
import { HEARTBEAT_EVERY_MS } from '../coordination/progress.ts';
import { sumCounts } from '../coordination/stage-feed.ts';
import type { Joiner } from '../joins/stream-table/joiner.ts';
import { FETCH_WAIT_MS, type Fetched, type Reader } from '../log/log.ts';
import { advance } from '../log/offsets.ts';
import type { EventClock } from './event-clock.ts';
import { acceptAll, canHoldMore, doneOffsets, type Input, trimOwn } from './input.ts';
import type { Tables } from './lookups/tables.ts';

/** A trickle is gathered for this long, because a commit costs the same whatever it holds. */
const LINGER_MS = 25;
const COMMIT_BYTES = 8 * 2 ** 20;
const COMMIT_AFTER_MS = 200;
/** Just under the claim's own beat, which would repeat the old watermark. */
const WATERMARK_AFTER_MS = 0.75 * HEARTBEAT_EVERY_MS;
/** Fewer changes than this are the flow of a live table, not a restore. */
const RESTORE_LAG = 10_000;

/** Runs a worker's tasks for one term: one fetch and one transaction serve them all. */
export class Worker {
  /** The cut that the term began with. */
  private readonly start: StageCut;
  private committedAtMs = 0;
  /** The sum of the inputs' offsets at the last commit. They only rise, so it tells whether any has moved. */
  private committedSum = -1;
  private committedWatermarkMs = 0;

  constructor(
    private readonly context: PartContext,
    private readonly join: JoinConfig,
    private readonly lease: Lease<StageCut>,
    private readonly tables: Tables,
    private readonly joiner: Joiner,
    private readonly inputs: readonly Input[],
    private readonly clock: EventClock | undefined,
  ) {
    this.start = lease.cut!;
  }

  /** Returns when the claim or the term ends, or a schema has changed. */
  async run(termEnding: AbortSignal): Promise<void> {
    const { context, lease } = this;
    const reader = context.log.reader();
    const [isTrimDue, isReportDue] = [every(tuning.trimEveryMs), every(PROGRESS_EVERY_MS)];
    try {
      for (let fetching = this.fetch(reader, 0); !lease.signal.aborted && !termEnding.aborted; ) {
        const results = await fetching;
        const lingerUntilMs = Date.now() + LINGER_MS;
        acceptAll(this.inputs, results, (message) => this.log(message));
        // With a backlog, the broker works on the next fetch while we work on this one.
        const hasBacklog = results.some(({ offset, next, readableEnd }) => next > offset && next < readableEnd);
        if (hasBacklog) {
          fetching = this.fetch(reader, 0, results);
          await setImmediate();
        }
        if (!(await this.tables.accept(results))) return;
        await this.drain();
        await this.commitIfDue(hasBacklog, await this.clock?.look());
        if (isReportDue()) this.report(hasBacklog);
        if (isTrimDue()) await trimOwn(context.log, this.join, lease.cut!);
        if (hasBacklog) continue;
        await pause(lingerUntilMs - Date.now(), lease.signal);
        fetching = this.fetch(reader, Math.min(FETCH_WAIT_MS, this.clock?.waitMs ?? Infinity));
      }
    } finally {
      reader.close();
      this.clock?.close();
      this.reportDeadLetter();
    }
  }

  private fetch(reader: Reader, waitMs: number, inHand: readonly Fetched[] = []): Promise<Fetched[]> {
    const inputs = canHoldMore(this.inputs) ? this.inputs.filter((input) => input.hasRoom) : [];
    const fetching = reader.fetch([...this.tables.positions(inHand), ...inputs], waitMs);
    fetching.catch(() => undefined); // The last one is never awaited.
    return fetching;
  }

  private async drain(): Promise<void> {
    for (const input of this.inputs) {
      await input.drain(this.joiner);
      // Lets the commit that is under way take its next step, and the group hear from us.
      if (this.outputBytes > 2 ** 20) await setImmediate();
      if (this.outputBytes >= 2 * COMMIT_BYTES) await this.commitIfDue(true);
    }
    this.lease.waitsFor = this.inputs.find(({ awaited }) => awaited && !awaited.isBehind)?.awaited?.connector;
  }

  private get outputBytes(): number {
    return this.joiner.outboxes.reduce((total, outbox) => total + outbox.sizeBytes, 0);
  }

  private async commitIfDue(hasBacklog: boolean, hasTicked = false): Promise<void> {
    const { joiner, lease, start } = this;
    const { watermarkMs } = this.tables;
    const ageMs = Date.now() - this.committedAtMs;
    const sum = this.inputs.reduce((total, input) => total + input.doneOffset, 0);
    const isDue =
      sum === this.committedSum
        ? hasTicked || (watermarkMs > this.committedWatermarkMs && ageMs >= WATERMARK_AFTER_MS)
        : !hasBacklog || this.outputBytes >= COMMIT_BYTES || ageMs >= COMMIT_AFTER_MS;
    if (!isDue) return;
    const inputs = doneOffsets(start, this.inputs);
    const counts = sumCounts([start.counts, joiner.counts]);
    const rest = { ...start, inputs, watermarkMs, counts, clock: this.clock?.cut };
    const batches = joiner.outboxes.flatMap((outbox) => outbox.take());
    await lease.commit(batches, (ends) => ({ ...rest, outputs: advance(lease.cut!.outputs, ends) }));
    this.committedAtMs = Date.now();
    this.committedSum = sum;
    this.committedWatermarkMs = watermarkMs;
  }

  private report(hasBacklog: boolean): void {
    const { lease, joiner } = this;
    const { lag } = this.tables;
    lease.note = lag > RESTORE_LAG ? `restoring its tables, with ${formatCount(lag)} changes to go` : undefined;
    if (lease.note) this.log(lease.note);
    else if (hasBacklog) this.log(`catching up, with ${formatCount(joiner.counts.joined)} events joined so far`);
    this.reportDeadLetter();
  }

  private reportDeadLetter(): void {
    if (this.joiner.deadLetterNotice) this.log(this.joiner.deadLetterNotice);
    this.joiner.deadLetterNotice = undefined;
  }

  private log(message: string): void {
    this.context.logger(this.join.name, message);
  }
}

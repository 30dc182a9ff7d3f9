// Runs a worker's tasks of a join of tables for one term. Each round does chores, reads, commits, and then saves.

import { formatCount } from '../../base/format.ts';
import { PROGRESS_EVERY_MS } from '../../base/logger.ts';
import { every, pause } from '../../base/time.ts';
import { tuning } from '../../base/tuning.ts';
import type { PartContext } from '../../coordination/context.ts';
import type { OutputTableCut, StageCut } from '../../coordination/cuts.ts';
import type { Lease } from '../../coordination/lease.ts';
import { HEARTBEAT_EVERY_MS } from '../../coordination/progress.ts';
import { sumCounts } from '../../coordination/stage-feed.ts';
import type { Reader } from '../../log/log.ts';
import { advance } from '../../log/offsets.ts';
import { fetchPatiently } from '../../log/scan.ts';
import type { Hand } from '../../runtime/engine.ts';
import { acceptAll, doneOffsets, type Input } from '../../runtime/input.ts';
import type { TaskStates } from '../../runtime/task-states.ts';
import { mailTopic } from '../../runtime/topics.ts';
import { MailInFlight, TableClock, type Upstream } from './frontier.ts';
import { Outboxes } from './outboxes.ts';
import { MAIL_INPUT, TableJoiner, type TableJoinerParts } from './table-joiner.ts';

const LINGER_MS = 20;
/** How often the watermark moves on: often while events wait for it, and else just before the claim's own beat. */
const LOOK_EVERY_MS = { awaited: 100, otherwise: 0.75 * HEARTBEAT_EVERY_MS };
const BASE_INPUT = 0;

export interface TableWork extends Pick<TableJoinerParts, 'plan' | 'schemaId' | 'registryOf'> {
  /** By the number of the input. */
  readonly upstreams: readonly Upstream[];
  readonly stores: TaskStates;
}

export class TableWorker {
  private readonly start: StageCut;
  private readonly outboxes: Outboxes;
  private readonly joiner: TableJoiner;
  private readonly clocks: readonly TableClock[];
  private readonly inFlight: MailInFlight;
  private readonly mailTopic: string;
  private loadedAtMs: number | undefined;
  /** When the looked-up tables had first been read. Base rows wait for that, or most would be written twice. */
  private lookupsAtMs: number | undefined;
  private committed = '';

  constructor(
    private readonly context: PartContext,
    private readonly work: TableWork,
    private readonly hand: Hand,
    private readonly lease: Lease<StageCut>,
  ) {
    const { plan, stores, upstreams } = work;
    const { active, inputs, counts } = hand;
    this.start = lease.cut!;
    const { pendingMs = Infinity, loadedAtMs } = this.start.table!;
    const states = new Map(active.map((task) => [task, stores.held.get(task)!]));
    const isNoticeDue = every(PROGRESS_EVERY_MS, { first: true });
    const onDeadLetter = (reason: string): void =>
      void (isNoticeDue() && this.log(`a row is left out, and is a dead letter: ${reason}`));
    this.outboxes = new Outboxes(context.names, plan, states, counts, onDeadLetter);
    this.joiner = new TableJoiner({ ...work, counts, outside: this.outboxes, states, pendingMs });
    const inputsOf = (number: number): Input[] => inputs.filter((input) => input.number === number);
    this.clocks = upstreams.map((upstream, number) => new TableClock(context, upstream, inputsOf(number)));
    this.mailTopic = mailTopic(context.names, plan.join);
    this.inFlight = new MailInFlight(context, plan.join, this.mailTopic, inputsOf(MAIL_INPUT));
    // What the earlier owners had sent may be unread too.
    this.inFlight.add(pendingMs, this.start.outputs[this.mailTopic]!);
    this.loadedAtMs = loadedAtMs;
  }

  /** Returns when the claim or the term ends, or a schema has changed. */
  async run(termEnding: AbortSignal): Promise<void> {
    const reader = this.context.log.reader();
    const over = AbortSignal.any([this.lease.signal, termEnding]);
    try {
      await this.work.stores.lead(this.hand.active, this.lease, reader, over);
      await this.follow(reader, over);
    } finally {
      for (const open of [reader, this.inFlight, ...this.clocks]) open.close();
    }
  }

  private async follow(reader: Reader, over: AbortSignal): Promise<void> {
    const { joiner, clocks, inFlight, lease } = this;
    const { stores, plan } = this.work;
    const { inputs } = this.hand;
    const lookEveryMs = LOOK_EVERY_MS[plan.join.isAwaited ? 'awaited' : 'otherwise'];
    const [isTrimDue, isReportDue] = [every(tuning.trimEveryMs), every(PROGRESS_EVERY_MS)];
    for (let [isBusy, lookAtMs] = [true, 0]; !over.aborted; ) {
      const isExpecting = this.loadedAtMs === undefined || inFlight.pendingMs < Infinity;
      const waitMs = isBusy ? 0 : isExpecting ? 2 * LINGER_MS : Math.max(0, lookAtMs - Date.now());
      const positions = [...stores.positions(), ...inputs.filter((input) => !input.isHolding)];
      const results = await fetchPatiently(reader, positions, over, waitMs);
      await stores.accept(results);
      acceptAll(inputs, results, (message) => this.log(message));
      if (Date.now() >= lookAtMs || this.loadedAtMs === undefined) {
        lookAtMs = Date.now() + lookEveryMs;
        await Promise.all(clocks.map((clock) => clock.look()));
      }
      if (clocks.some(({ hasNewSchema }) => hasNewSchema)) return;

      const open = await this.takeIn();
      await inFlight.look();
      await this.commit();
      if (isTrimDue()) await this.context.log.trim(this.mailTopic, lease.cut!.inputs[this.mailTopic]!);
      isBusy = joiner.pendingMs < Infinity || open.some(({ lag }) => lag > 0);
      if (isBusy && isReportDue() && this.hand.counts.joined > 0)
        this.log(`at work, with ${formatCount(this.hand.counts.joined)} rows written so far`);
      if (!isBusy && !isExpecting) await pause(LINGER_MS, lease.signal);
    }
  }

  /** Returns the inputs that were not held back. */
  private async takeIn(): Promise<Input[]> {
    const { joiner, outboxes, clocks } = this;
    outboxes.allowMore(1);
    await joiner.doChores();
    const lookupsMs = Math.min(Date.now(), ...clocks.slice(1).map(({ timeMs }) => timeMs));
    if (lookupsMs > 0) this.lookupsAtMs ??= lookupsMs;
    const hasLookups = this.loadedAtMs !== undefined || this.pendingMs > (this.lookupsAtMs ?? Infinity);
    if (hasLookups) this.lookupsAtMs = -Infinity;
    const open = this.hand.inputs.filter(({ number }) => number !== BASE_INPUT || hasLookups);
    const holding = open.filter(({ isHolding }) => isHolding);
    // Mail comes last, so that a row which is new in this round is not written both now and by the chore of an answer.
    for (const input of holding) {
      outboxes.allowMore(1 / holding.length);
      await input.drain(joiner);
    }
    for (const clock of clocks) clock.advance();
    this.lease.waitsFor = clocks.find(({ isStarved }) => isStarved)?.upstream.part;
    return open;
  }

  private get pendingMs(): number {
    return Math.min(this.joiner.pendingMs, this.inFlight.pendingMs, this.outboxes.mailMs);
  }

  private async commit(): Promise<void> {
    const { lease, start, outboxes, pendingMs } = this;
    const { stores } = this.work;
    const tablesMs = Math.min(...this.clocks.map(({ timeMs }) => timeMs));
    if (tablesMs > 0) this.loadedAtMs ??= tablesMs;
    const table: OutputTableCut = {
      ...start.table!,
      pendingMs: pendingMs < Infinity ? pendingMs : undefined,
      loadedAtMs: this.loadedAtMs,
    };
    const inputs = doneOffsets(start, this.hand.inputs);
    const news = { inputs, table, watermarkMs: Math.min(tablesMs, pendingMs) };
    const [mailMs, batches, text] = [outboxes.mailMs, outboxes.take(), JSON.stringify(news)];
    if (batches.length === 0 && text === this.committed) return;
    const rest = { ...start, ...news, counts: sumCounts([start.counts, this.hand.counts]) };
    await lease.commit(batches, (ends) => ({ ...rest, outputs: advance(lease.cut!.outputs, ends) }));
    await lease.settle();
    this.committed = text;
    this.inFlight.add(mailMs, lease.cut!.outputs[this.mailTopic]!);
    await stores.save(lease.cut!);
  }

  private log(message: string): void {
    this.context.logger(this.work.plan.join.name, message);
  }
}

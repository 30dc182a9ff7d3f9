// Runs a worker's tasks of an operator for one term. Each round fires what is due, reads, commits, and then saves.

import { formatCount } from '../../base/format.ts';
import { PROGRESS_EVERY_MS } from '../../base/logger.ts';
import { every, pause, SECOND_MS } from '../../base/time.ts';
import { tuning } from '../../base/tuning.ts';
import type { JoinConfig, SourceConfig } from '../../config/config.ts';
import type { PartContext } from '../../coordination/context.ts';
import type { ClockCut, StageCut } from '../../coordination/cuts.ts';
import type { Lease } from '../../coordination/lease.ts';
import { HEARTBEAT_EVERY_MS } from '../../coordination/progress.ts';
import { sumCounts } from '../../coordination/stage-feed.ts';
import { FETCH_WAIT_MS, type Reader } from '../../log/log.ts';
import { advance } from '../../log/offsets.ts';
import { fetchPatiently } from '../../log/scan.ts';
import type { EventClock } from '../event-clock.ts';
import { acceptAll, canHoldMore, doneOffsets, type Input, trimOwn } from '../input.ts';
import { Dispatcher, type DispatcherParts } from './dispatcher.ts';
import { Watermark } from './idleness.ts';
import type { OperatorStores } from './operator-stores.ts';

/** A commit writes each changed window whole, so the more the last one wrote, the longer a trickle is gathered. */
const LINGER_MS = { least: 50, most: SECOND_MS };
const BYTES_A_LINGERED_MS = 2048;

function idleMsOf(source: SourceConfig): number {
  return source.kind === 'join' ? idleMsOf(source.input) : source.kind === 'stream' ? source.idleMs : 0;
}

export interface OperatorWork extends DispatcherParts {
  readonly stores: OperatorStores;
  readonly inputs: readonly Input[];
  readonly clock: EventClock | undefined;
}

export class OperatorWorker {
  private readonly start: StageCut;
  private readonly join: JoinConfig;
  private readonly dispatcher: Dispatcher;
  private readonly watermark: Watermark;
  /** The last reading of the clock whose timers have all fired. */
  private settled: ClockCut | undefined;
  private committed = '';
  private turn = 0;

  constructor(
    private readonly context: PartContext,
    private readonly work: OperatorWork,
    private readonly lease: Lease<StageCut>,
  ) {
    this.start = lease.cut!;
    this.join = work.plan.join;
    this.dispatcher = new Dispatcher(work);
    this.watermark = new Watermark(idleMsOf(this.join), Date.now());
    this.settled = work.clock?.cut;
  }

  /** Returns when the claim or the term ends, or a schema has changed. */
  async run(termEnding: AbortSignal): Promise<void> {
    const { stores, tasks, clock } = this.work;
    const reader = this.context.log.reader();
    const over = AbortSignal.any([this.lease.signal, termEnding]);
    try {
      await stores.states?.lead([...tasks.keys()], this.lease, reader, over);
      await this.follow(reader, over);
    } finally {
      reader.close();
      clock?.close();
      this.report(false);
    }
  }

  private async follow(reader: Reader, over: AbortSignal): Promise<void> {
    const { lease, context, join } = this;
    const { stores, inputs, clock } = this.work;
    const [isTrimDue, isReportDue] = [every(tuning.trimEveryMs), every(PROGRESS_EVERY_MS)];
    for (let isBusy = true; !over.aborted; ) {
      const hungry = canHoldMore(inputs) ? inputs.filter((input) => !input.isHolding) : [];
      const positions = [...stores.positions(), ...hungry];
      const results = await fetchPatiently(reader, positions, over, isBusy ? 0 : (clock?.waitMs ?? FETCH_WAIT_MS));
      const fetchedAtMs = Date.now();
      if (over.aborted || !(await stores.accept(results))) return;
      acceptAll(inputs, results, (message) => context.logger(join.name, message));
      const hasTimersLeft = await this.fire();
      await this.drain();
      const lingerMs = Math.min(
        LINGER_MS.most,
        LINGER_MS.least + (await this.commit(hasTimersLeft)) / BYTES_A_LINGERED_MS,
      );
      if (isTrimDue()) await trimOwn(context.log, join, lease.cut!);
      isBusy = hasTimersLeft || inputs.some(({ lag, awaited }) => lag > 0 && !awaited) || stores.tables.lag > 0;
      if (isReportDue()) this.report(isBusy);
      if (!isBusy) await pause(fetchedAtMs + lingerMs - Date.now(), over);
    }
  }

  /** Returns whether some are still due. */
  private async fire(): Promise<boolean> {
    const { dispatcher } = this;
    const { clock, tasks, operator } = this.work;
    if (!clock) return false;
    await clock.look();
    const untilMs = this.watermark.timeMs(clock.cut.levels.at(-1)!, dispatcher.taken, Date.now()) - operator.graceMs;
    const mayGoOn = (dueMs: number): boolean => !dispatcher.isFull && !operator.awaited?.(dueMs);
    for (const task of tasks.values())
      await task.fireUntil(untilMs, mayGoOn, (dueMs, name) => operator.fire(task, dueMs, name, untilMs));
    return this.earliestMs <= untilMs && !operator.awaited?.(this.earliestMs);
  }

  private get earliestMs(): number {
    return Math.min(...[...this.work.tasks.values()].map(({ earliestMs }) => earliestMs));
  }

  /** The inputs take turns to go first, since a transaction may be full before the last. */
  private async drain(): Promise<void> {
    const { inputs } = this.work;
    this.turn++;
    for (let number = 0; number < inputs.length && (number === 0 || !this.dispatcher.isFull); number++)
      await inputs[(this.turn + number) % inputs.length]!.drain(this.dispatcher);
    this.lease.waitsFor = inputs.find(({ awaited }) => awaited && !awaited.isBehind)?.awaited?.connector;
  }

  /** A timer's events have its time, so what follows may not take the output to be further than the next timer. */
  private clockCut(hasTimersLeft: boolean): ClockCut | undefined {
    const now = this.work.clock?.cut;
    if (!now) return undefined;
    if (!hasTimersLeft) this.settled = now;
    const last = this.settled!.levels.at(-1)!;
    return { ...now, levels: now.levels.with(-1, { ...last, timeMs: Math.min(last.timeMs, this.earliestMs) }) };
  }

  /** Returns how many bytes it has written. */
  private async commit(hasTimersLeft: boolean): Promise<number> {
    const { lease, start } = this;
    const { stores, inputs, operator, outputs, counts } = this.work;
    const nowMs = Date.now();
    operator.flush(nowMs);
    const clock = this.clockCut(hasTimersLeft);
    const watermarkMs = clock ? clock.levels.at(-1)!.readAtMs : nowMs - (nowMs % HEARTBEAT_EVERY_MS);
    const loadedAtMs = lease.cut!.table?.loadedAtMs ?? (watermarkMs || undefined);
    const table = start.table && { ...start.table, loadedAtMs };
    const news = { inputs: doneOffsets(start, inputs), clock, watermarkMs, table };
    const [batches, text] = [outputs.take(nowMs), JSON.stringify(news)];
    if (batches.length === 0 && text === this.committed) return 0;
    const sizeBytes = batches.reduce((sum, { bytes }) => sum + bytes.length, 0);
    const rest = { ...start, ...news, counts: sumCounts([start.counts, counts]) };
    await lease.commit(batches, (ends) => ({ ...rest, outputs: advance(lease.cut!.outputs, ends) }));
    this.committed = text;
    if (!stores.states) return 0;
    await lease.settle();
    await stores.states.save(lease.cut!);
    return sizeBytes;
  }

  private report(isBusy: boolean): void {
    const { outputs, counts } = this.work;
    const lines = [isBusy && `catching up, with ${formatCount(counts.joined)} events taken so far`, outputs.notice];
    for (const line of lines) if (line) this.context.logger(this.join.name, line);
    outputs.notice = undefined;
  }
}

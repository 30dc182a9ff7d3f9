// What event time a worker's tasks have reached. It starts at a stream's partitions, and is handed on in cuts: through
// each repartition, and from stage to stage. A word of it counts for a reader that has reached the offsets of its day.
import { ByteWriter } from '../base/bytes.ts';
import { FOREVER_MS, SECOND_MS } from '../base/time.ts';
import type { JoinConfig, StreamConfig } from '../config/config.ts';
import type { PartContext } from '../coordination/context.ts';
import type { ClockCut, ConnectorCut, EventTime, StageCut } from '../coordination/cuts.ts';
import { LiveCut } from '../coordination/live-cut.ts';
import type { JoinPlan } from '../joins/plan.ts';
import { findHeader, HEADER, type Headers, type HeaderWriter } from '../log/headers.ts';
import { endOffsets, furthest } from '../log/offsets.ts';
import type { Hand } from './engine.ts';
import { STREAM } from './event-reader.ts';
import type { Input } from './input.ts';
import type { Tables } from './lookups/tables.ts';

/** Each look costs a commit, so a stage with no events looks seldom. */
const LOOK_EVERY_MS = { busy: 100, resting: SECOND_MS };
const RESTS_AFTER_MS = 2 * SECOND_MS;
const NO_WORD: EventTime = { timeMs: 0, readAtMs: 0 };

/** The latest time that the event's partition of its stream had had before it, if that is later than its own. */
export function clockBefore(headers: Headers): number {
  return Number(findHeader(headers, HEADER.clock)?.text('latin1') ?? 0);
}

/** One of the topics that the tasks read. */
class Level {
  reached = NO_WORD;
  /** The word that it is heading for. Always aiming at the newest, a busy topic would never reach one. */
  private target: { readonly word: EventTime; readonly ends: readonly number[] } | undefined;

  constructor(
    private readonly context: PartContext,
    readonly inputs: readonly Input[],
  ) {}

  async look(word: EventTime | undefined): Promise<void> {
    const topic = this.inputs[0]?.topic;
    this.advance();
    // The ends are taken after the word, so they include all that it speaks of.
    if (word) this.target ??= { word, ends: topic ? await endOffsets(this.context.log, topic) : [] };
    this.advance();
  }

  private advance(): void {
    const { target } = this;
    if (target && this.inputs.every(({ partition, doneOffset }) => doneOffset >= target.ends[partition]!))
      [this.reached, this.target] = [target.word, undefined];
  }
}

export class EventClock {
  /** As of the last look. */
  private words: EventTime[];
  private readonly levels: readonly Level[];
  private readonly latestMs: number[];
  /** When each input last moved on. */
  private readonly moves = new Map<Input, { offset: number; atMs: number }>();
  private readonly own: LiveCut<StageCut>;
  private readonly digits = new ByteWriter();
  private lookAtMs = 0;

  private constructor(
    context: PartContext,
    private readonly join: JoinConfig,
    numbers: readonly number[],
    private readonly hand: Hand,
    private readonly tables: Tables,
  ) {
    const inputsOf = (number: number): Input[] => hand.inputs.filter((input) => input.number === number);
    this.levels = numbers.map((number) => new Level(context, inputsOf(number)));
    this.words = numbers.map(() => NO_WORD);
    this.latestMs = furthest(...hand.before.map(({ cut }) => cut?.clock?.latestMs ?? []));
    this.own = new LiveCut(context.log, context.feed(join));
  }

  static of(context: PartContext, { join, hops }: JoinPlan, hand: Hand, tables: Tables): EventClock | undefined {
    const numbers = [STREAM, ...hops.map(({ number }) => number)];
    return join.isClocked ? new EventClock(context, join, numbers, hand, tables) : undefined;
  }

  get cut(): ClockCut {
    return { latestMs: furthest(this.latestMs), levels: this.words };
  }

  /** Until the next look. */
  get waitMs(): number {
    return Math.max(0, this.lookAtMs - Date.now());
  }

  /** Whether an event is late must follow from its own partition, or it would depend on how fast others are read. */
  pass(partition: number, timeMs: number, headers: HeaderWriter): void {
    const latestMs = this.latestMs[partition] ?? 0;
    if (timeMs >= latestMs) this.latestMs[partition] = timeMs;
    else headers.add(HEADER.clock, this.digits.clear().decimal(latestMs));
  }

  /** Call it between records. Returns whether it was time to look. */
  async look(): Promise<boolean> {
    const nowMs = Date.now();
    let movedAtMs = 0;
    for (const input of this.hand.inputs) {
      if (this.moves.get(input)?.offset !== input.doneOffset)
        this.moves.set(input, { offset: input.doneOffset, atMs: nowMs });
      movedAtMs = Math.max(movedAtMs, this.moves.get(input)!.atMs);
    }
    const isBusy = this.join.isAwaited || nowMs - movedAtMs < RESTS_AFTER_MS;
    if (isBusy) this.lookAtMs = Math.min(this.lookAtMs, nowMs + LOOK_EVERY_MS.busy);
    if (nowMs < this.lookAtMs) return false;
    this.lookAtMs = nowMs + LOOK_EVERY_MS[isBusy ? 'busy' : 'resting'];
    const all = this.levels.length > 1 ? (await this.own.look(0))?.clock?.levels : undefined;
    const first = { ...this.upstreamWord(), readAtMs: nowMs };
    await Promise.all(this.levels.map((level, number) => level.look(number === 0 ? first : all?.[number - 1])));
    this.words = this.levels.map(({ reached }) => reached);
    if (this.join.input.kind === 'stream') this.words[0] = this.streamWord(this.join.input);
    return true;
  }

  close(): void {
    this.own.close();
  }

  private upstreamWord(): EventTime {
    const cut = this.tables.upstreamCut;
    if (this.join.input.kind === 'changes') return { ...NO_WORD, timeMs: (cut as ConnectorCut).timeMs };
    return (cut as StageCut | undefined)?.clock?.levels.at(-1) ?? NO_WORD;
  }

  private streamWord({ idleMs }: StreamConfig): EventTime {
    const [{ inputs, reached }] = this.levels as [Level];
    const { readAtMs } = reached;
    const busy = inputs.filter((input) => readAtMs - this.moves.get(input)!.atMs < idleMs);
    return {
      timeMs: Math.min(FOREVER_MS, ...busy.map(({ partition }) => this.latestMs[partition] ?? 0)),
      quietAtMs: busy.length < inputs.length ? readAtMs : undefined,
      readAtMs,
    };
  }
}

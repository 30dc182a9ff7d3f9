import type { Span } from '../base/bytes.ts';
import { DAY_MS, FOREVER_MS, WEEK_MS } from '../base/time.ts';
import type { AggregateConfig } from '../config/config.ts';
import { clockBefore } from '../runtime/event-clock.ts';
import { type Event, type Group, LATE, type Operator } from '../runtime/operators/operator.ts';
import type { Task } from '../runtime/operators/task.ts';
import type { Outputs } from '../runtime/outputs.ts';
import { formatTimestamp } from '../schema/instants.ts';
import type { Bytes } from '../schema/keys/byte-string.ts';
import { keyOfParts, partsOfKey } from '../schema/keys/key-parts.ts';
import type { RecordLayout } from '../schema/layout.ts';
import type { Unreadable } from '../schema/registry.ts';
import type { Value } from '../sql/values.ts';
import { type Measure, measureOf, sketchesIn } from './measures.ts';
import type { AggregatePlan } from './plan.ts';
import { Sessions } from './sessions.ts';
import { nameOf, parseName, type Window, Windows } from './windows.ts';

/** A timer's name starts with what it does to its window. */
const [CLOSE, EXPIRE] = ['c', 'x'];
const CLOSED_KEY = 'l';
/** 1970 began on a Thursday, and weeks begin on Mondays. */
const FIRST_MONDAY_MS = 4 * DAY_MS;
/** A sketch grows by about so much with each event, until it is full. */
const SKETCH = { growthBytes: 50, fullAfterEvents: 2048 };

interface Held {
  readonly windows: Windows;
  readonly sessions: Sessions;
  /** The latest end of the windows that have closed. A quiet stream with no open window so stays open to old events. */
  closedMs: number;
}

export class Aggregator implements Operator {
  readonly needsOrder = false;
  readonly graceMs: number;
  readonly eventsPerSizeCheck = 64;
  heldBytes = 0;
  private readonly window: AggregateConfig['window'];
  private readonly measures: readonly Measure[];
  private readonly growthBytes: number;
  private readonly held = new Map<Task, Held>();

  constructor(
    private readonly plan: AggregatePlan,
    layout: RecordLayout,
    private readonly outputs: Outputs,
  ) {
    const { window, graceMs, measures } = plan.stage;
    [this.window, this.graceMs] = [window, graceMs];
    this.measures = measures.map((measure) => measureOf(measure, layout));
    this.growthBytes = SKETCH.growthBytes * sketchesIn(this.measures);
  }

  refusal({ timeMs, headers }: Event): Unreadable | undefined {
    return this.window && this.firstEndMs(timeMs) + this.graceMs <= clockBefore(headers) ? LATE : undefined;
  }

  take(task: Task, group: Group, event: Event): Unreadable | undefined {
    const [{ window: shape }, { timeMs }, held] = [this, event, this.heldBy(task)];
    const firstEndMs = this.firstEndMs(timeMs);
    if (firstEndMs <= held.closedMs) return LATE;
    // Before anything changes, since one of them may fail.
    const values = this.measures.map(({ read }) => read(event.body));
    if (!shape) this.add(this.open(task, group, 0, FOREVER_MS), values, event);
    else if ('gapMs' in shape) this.add(this.session(task, group, timeMs, shape.gapMs), values, event);
    else {
      for (let endMs = firstEndMs; endMs - shape.sizeMs <= timeMs; endMs += shape.everyMs)
        this.add(this.open(task, group, endMs - shape.sizeMs, endMs), values, event);
    }
    return undefined;
  }

  fire(task: Task, _dueMs: number, timer: Bytes, untilMs: number): void {
    const { windows } = this.heldBy(task);
    const name = timer.slice(1);
    // A session's timer stays where it is when the session grows, or goes into another.
    const window = timer[0] === CLOSE ? windows.find(name) : undefined;
    if (timer[0] === EXPIRE) windows.remove(name);
    else if (window && window.endMs > untilMs) task.setTimer(window.endMs, timer);
    else if (window) this.close(task, name, window);
  }

  flush(nowMs: number): void {
    for (const { windows, sessions } of this.held.values()) {
      windows.flush((name, window) => this.emit(name, window, nowMs));
      sessions.flush();
    }
    this.heldBytes = 0;
  }

  private add(window: Window, values: readonly Value[], event: Event): void {
    const { accumulators } = window;
    for (let at = 0; at < values.length; at++) if (values[at] !== null) accumulators[at]!.add(values[at]!, event);
    if (window.events++ < SKETCH.fullAfterEvents) this.heldBytes += this.growthBytes;
  }

  /** The end of the first window that an event of this time can be in. It goes into all of its windows, or none. */
  private firstEndMs(timeMs: number): number {
    const { window } = this;
    if (!window) return FOREVER_MS;
    if ('gapMs' in window) return timeMs + 1;
    const { sizeMs, everyMs } = window;
    const originMs = (everyMs % WEEK_MS === 0 ? FIRST_MONDAY_MS : 0) + sizeMs;
    return originMs + (Math.floor((timeMs - originMs) / everyMs) + 1) * everyMs;
  }

  private heldBy(task: Task): Held {
    if (!this.held.has(task)) {
      const windows = new Windows(task, this.measures, (sizeBytes) => {
        this.heldBytes += sizeBytes;
      });
      this.held.set(task, { windows, sessions: new Sessions(task), closedMs: task.read(CLOSED_KEY) ?? 0 });
    }
    return this.held.get(task)!;
  }

  private open(task: Task, { key, record }: Group, startMs: number, endMs: number): Window {
    const [{ windows }, name] = [this.heldBy(task), nameOf(startMs, key)];
    const known = windows.find(name);
    if (!known && this.window) task.setTimer(endMs, CLOSE + name);
    return known ?? windows.create(name, record.text('latin1'), endMs);
  }

  private session(task: Task, group: Group, timeMs: number, gapMs: number): Window {
    const { windows, sessions } = this.heldBy(task);
    const { session, absorbed } = sessions.extend(group.key, timeMs, gapMs);
    const window = this.open(task, group, ...session);
    window.endMs = session[1];
    for (const [startMs] of absorbed) {
      if (startMs === session[0]) continue;
      const name = nameOf(startMs, group.key);
      for (const [at, other] of windows.find(name)!.accumulators.entries())
        window.accumulators[at]!.merge(other.save() as never);
      windows.remove(name);
    }
    return window;
  }

  private close(task: Task, name: Bytes, window: Window): void {
    const held = this.heldBy(task);
    window.isClosed = true;
    held.closedMs = Math.max(held.closedMs, window.endMs);
    task.write(CLOSED_KEY, held.closedMs);
    const { startMs, group } = parseName(name);
    if ('gapMs' in this.window!) held.sessions.close(group, startMs);
    const { retentionMs } = this.plan.stage;
    if (retentionMs < FOREVER_MS) task.setTimer(window.endMs + retentionMs, EXPIRE + name);
  }

  private emit(name: Bytes, window: Window | null, nowMs: number): void {
    const { startMs, group } = parseName(name);
    const key = this.window ? this.keyWithStart(group, startMs) : group;
    this.outputs.addRow(key, window && this.rowOf(window, startMs), nowMs);
  }

  private rowOf(window: Window, startMs: number): Span {
    const out = this.outputs.startValue().latin1(window.by);
    if (this.window) out.varint(startMs).varint(window.endMs).byte(Number(window.isClosed));
    for (const accumulator of window.accumulators) accumulator.write(out);
    return out;
  }

  /** JSON leaves the characters above 127 alone, so it can be made of a text's bytes. */
  private keyWithStart(group: Bytes, startMs: number): Bytes {
    const start = formatTimestamp(BigInt(startMs) * 1000n, { digits: 6, local: false });
    return keyOfParts([...partsOfKey(group, this.plan.group!.columns.length), start]);
  }
}

// The operator of an aggregate. It adds each event to its group's windows, and closes and expires them by timers.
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
const CLOSE = 'c';
const EXPIRE = 'x';
/** The key in a task's state under which `closedMs` is stored. */
const CLOSED_KEY = 'l';
/** 1970 began on a Thursday, and weeks begin on Mondays. */
const FIRST_MONDAY_MS = 4 * DAY_MS;
/** A sketch grows by about so much with each event, until it is full. */
const SKETCH = { growthBytes: 50, fullAfterEvents: 2048 };

interface TaskWindows {
  readonly windows: Windows;
  readonly sessions: Sessions;
  /**
   * The latest end of a window that has closed. Lateness goes by this and not by the watermark, so an idle stream that
   * has had no window to close still takes old events.
   */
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
  private readonly byTask = new Map<Task, TaskWindows>();

  constructor(
    private readonly plan: AggregatePlan,
    layout: RecordLayout,
    private readonly outputs: Outputs,
  ) {
    const { window, graceMs, measures } = plan.stage;
    this.window = window;
    this.graceMs = graceMs;
    this.measures = measures.map((measure) => measureOf(measure, layout));
    this.growthBytes = SKETCH.growthBytes * sketchesIn(this.measures);
  }

  refusal({ timeMs, headers }: Event): Unreadable | undefined {
    return this.window && this.firstEndMs(timeMs) + this.graceMs <= clockBefore(headers) ? LATE : undefined;
  }

  take(task: Task, group: Group, event: Event): Unreadable | undefined {
    const { window: shape } = this;
    const { timeMs } = event;
    const firstEndMs = this.firstEndMs(timeMs);
    if (firstEndMs <= this.windowsOf(task).closedMs) return LATE;
    // Read every operand before any window changes, so that an event whose SQL fails counts nowhere.
    const values = this.measures.map(({ read }) => read(event.body));
    if (!shape) this.add(this.findOrOpen(task, group, 0, FOREVER_MS), values, event);
    else if ('gapMs' in shape) this.add(this.extendSession(task, group, timeMs, shape.gapMs), values, event);
    else {
      for (let endMs = firstEndMs; endMs - shape.sizeMs <= timeMs; endMs += shape.everyMs)
        this.add(this.findOrOpen(task, group, endMs - shape.sizeMs, endMs), values, event);
    }
    return undefined;
  }

  fire(task: Task, _dueMs: number, timer: Bytes, untilMs: number): void {
    const { windows } = this.windowsOf(task);
    const name = timer.slice(1);
    if (timer[0] === EXPIRE) {
      windows.remove(name);
      return;
    }
    // A session's timer is not moved when the session grows or is merged into another. So its window may end later
    // than the timer says, or be gone.
    const window = windows.find(name);
    if (!window) return;
    if (window.endMs > untilMs) task.setTimer(window.endMs, timer);
    else this.close(task, name, window);
  }

  flush(nowMs: number): void {
    for (const { windows, sessions } of this.byTask.values()) {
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

  private windowsOf(task: Task): TaskWindows {
    if (!this.byTask.has(task)) {
      const windows = new Windows(task, this.measures, (sizeBytes) => {
        this.heldBytes += sizeBytes;
      });
      this.byTask.set(task, { windows, sessions: new Sessions(task), closedMs: task.read(CLOSED_KEY) ?? 0 });
    }
    return this.byTask.get(task)!;
  }

  private findOrOpen(task: Task, { key, record }: Group, startMs: number, endMs: number): Window {
    const { windows } = this.windowsOf(task);
    const name = nameOf(startMs, key);
    const known = windows.find(name);
    if (!known && this.window) task.setTimer(endMs, CLOSE + name);
    return known ?? windows.create(name, record.text('latin1'), endMs);
  }

  private extendSession(task: Task, group: Group, timeMs: number, gapMs: number): Window {
    const { windows, sessions } = this.windowsOf(task);
    const { session, absorbed } = sessions.extend(group.key, timeMs, gapMs);
    const window = this.findOrOpen(task, group, ...session);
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
    const own = this.windowsOf(task);
    window.isClosed = true;
    own.closedMs = Math.max(own.closedMs, window.endMs);
    task.write(CLOSED_KEY, own.closedMs);
    const { startMs, group } = parseName(name);
    if ('gapMs' in this.window!) own.sessions.close(group, startMs);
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

  /** The group's key need not be decoded from UTF-8 first, because JSON leaves the characters above 127 alone. */
  private keyWithStart(group: Bytes, startMs: number): Bytes {
    const start = formatTimestamp(BigInt(startMs) * 1000n, { digits: 6, local: false });
    return keyOfParts([...partsOfKey(group, this.plan.group!.columns.length), start]);
  }
}

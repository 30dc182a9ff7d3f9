// The simulated clock. One event runs at a time, and every promise that it settles runs before the next. Processes meet
// only through events, so whatever code is running belongs to the process of the last event.
import { seeded } from './random.ts';

const START_MS = Date.UTC(2030, 0, 1);
/** Node settles promises between two immediates, and makes no system call for those that were queued together. */
const EVENTS_PER_TURN = 200;

export class Process {
  isAlive = true;
  /** The events that have come due while it is frozen. */
  held;
  readonly atDeath = new Set();

  constructor(
    readonly name,
    readonly machine = undefined,
  ) {}
}

const isEarlier = (a, b) => a.atMs < b.atMs || (a.atMs === b.atMs && a.number < b.number);

export class Scheduler {
  nowMs = START_MS;
  eventCount = 0;
  /** This process owns the servers, the workload and the faults. */
  readonly outside = new Process('world');
  current = this.outside;
  readonly random;
  private readonly heap = [];
  private scheduledCount = 0;
  private isOver = false;

  /** `onLine` takes the trace. */
  constructor(
    seed,
    readonly onLine = undefined,
  ) {
    this.random = seeded(seed);
  }

  get elapsedMs() {
    return this.nowMs - START_MS;
  }

  trace(text, who = this.current) {
    this.onLine?.(`${this.elapsedMs.toFixed(2).padStart(9)} ${who.name}: ${text}`);
  }

  /** Setting the event's `run` to undefined cancels it. */
  after(delayMs, owner, run) {
    const { heap } = this;
    const event = { atMs: this.nowMs + delayMs, number: this.scheduledCount++, owner, run };
    let at = heap.length;
    for (; at > 0 && isEarlier(event, heap[(at - 1) >> 1]); at = (at - 1) >> 1) heap[at] = heap[(at - 1) >> 1];
    heap[at] = event;
    return event;
  }

  /** None of the process's code runs again, not even a `finally`. */
  kill(process) {
    process.isAlive = false;
    for (const release of process.atDeath) release();
  }

  freeze(process, forMs) {
    if (process.held) return;
    process.held = [];
    this.after(forMs, this.outside, () => {
      const { held } = process;
      process.held = undefined;
      this.trace('thaws', process);
      for (const event of held) this.after(0, process, () => event.run?.());
    });
  }

  /** Resolves after `end`. `onError` takes what an event throws. */
  run(onError) {
    return new Promise((resolve) => {
      const step = () => {
        try {
          if (!this.isOver) this.runNext();
        } catch (error) {
          onError(error);
        }
      };
      const turn = () => {
        if (this.isOver) return resolve();
        for (let count = 0; count < EVENTS_PER_TURN; count++) setImmediate(step);
        setImmediate(turn);
      };
      turn();
    });
  }

  end() {
    this.isOver = true;
  }

  private runNext() {
    for (;;) {
      const event = this.takeFirst();
      if (!event.run || !event.owner.isAlive) continue;
      this.nowMs = event.atMs;
      if (event.owner.held) {
        event.owner.held.push(event);
        continue;
      }
      this.current = event.owner;
      this.eventCount++;
      return event.run();
    }
  }

  private takeFirst() {
    const { heap } = this;
    const first = heap[0];
    const last = heap.pop();
    let at = 0;
    for (let child = 1; child < heap.length; at = child, child = 2 * at + 1) {
      if (child + 1 < heap.length && isEarlier(heap[child + 1], heap[child])) child++;
      if (!isEarlier(heap[child], last)) break;
      heap[at] = heap[child];
    }
    if (heap.length > 0) heap[at] = last;
    return first;
  }
}

// What the steps are doing, in memory that the watchdog's thread can read while they block their own.
import { writeSync } from 'node:fs';

/** The process reports on this file descriptor, with writes that are done before the next line of code runs. */
export const REPORT_FD = 4;
/** Nothing is sent on this one. It closes when the parent process ends, however that ends. */
export const LIFELINE_FD = 5;

/** Stand in for the number of an input. */
export const TIMER = -100;
export const LOADING = -101;

/** An event or a timer, and the number of the step that it has reached. */
export interface Suspect {
  /** It is the same each time that the event is read, and another when its dead letter is sent through again. */
  readonly key: string;
  readonly step: number;
}

/** Why an event or a timer becomes a dead letter without being run again. */
export interface Verdict extends Suspect {
  /** It follows the step's name. */
  readonly reason: string;
  readonly detail?: string;
  /** Whether it ends the process that runs it. */
  readonly isFatal?: boolean;
}

export interface Report {
  /** What is to blame if the process ends now. */
  readonly suspect?: Suspect;
  readonly isTimedOut?: boolean;
}

export function report(content: Report): void {
  writeSync(REPORT_FD, `${JSON.stringify(content)}\n`);
}

export function keyOf(input: number, partition: number, offset: number): string {
  return `${input}/${partition}/${offset}`;
}

const [COUNT, STEP, PULSE] = [0, 1, 2];

export class Activity {
  private readonly position: Float64Array;
  private readonly counters: Int32Array;

  constructor(readonly memory = new SharedArrayBuffer(40)) {
    this.position = new Float64Array(memory, 0, 3);
    this.counters = new Int32Array(memory, this.position.byteLength, 3);
  }

  /** It goes up at each `begin` and each `end`, so it is odd while the user's code runs. */
  get count(): number {
    return Atomics.load(this.counters, COUNT);
  }

  get isBusy(): boolean {
    return (this.count & 1) === 1;
  }

  /** It goes up for as long as the event loop turns. */
  get pulse(): number {
    return Atomics.load(this.counters, PULSE);
  }

  get suspect(): Suspect {
    const [input, partition, offset] = this.position;
    return { key: keyOf(input!, partition!, offset!), step: Atomics.load(this.counters, STEP) };
  }

  begin(input: number, partition: number, offset: number): void {
    const { position } = this;
    position[0] = input;
    position[1] = partition;
    position[2] = offset;
    Atomics.add(this.counters, COUNT, 1);
  }

  reach(step: number): void {
    this.counters[STEP] = step;
  }

  end(): void {
    Atomics.add(this.counters, COUNT, 1);
  }

  beat(): void {
    Atomics.add(this.counters, PULSE, 1);
  }
}

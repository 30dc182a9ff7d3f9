// The way of one event or timer through the steps, with all that it derives. It has no effect until it has ended well.
import { isMapping } from '../base/mapping.ts';
import { FOREVER_MS } from '../base/time.ts';
import type { Place } from '../config/place.ts';
import { fail } from '../schema/incomputable.ts';
import type { GroupState, Timer } from './group-state.ts';
import { type NamedStep, sharedState } from './load-steps.ts';
import type { Encoded, OutputEncoder } from './output-encoder.ts';
import type { Fields, StepContext } from './step.ts';
import type { StepTables } from './step-tables.ts';

const DEPTH_MAX = 16;
const DERIVED_MAX = 10_000;
const OUTPUT_BYTES_MAX = 2 ** 24;

export interface Course {
  readonly steps: readonly NamedStep[];
  readonly encoder: OutputEncoder;
  readonly tables: StepTables;
  readonly place: Place;
  /** The one step of each name that has used state. */
  readonly keepers: Map<string, NamedStep>;
}

export interface Cause {
  readonly id: string;
  readonly timeMs: number;
  readonly isTimer: boolean;
  /** Undefined where the steps have no `by`. */
  readonly state: GroupState | undefined;
  /** The fields of `by`, which a fold's row is given. */
  keyFields(): Fields;
}

export class Passage {
  /** `number` is 0 for the event itself, and counts those that were derived. */
  readonly events: (Encoded & { readonly number: number })[] = [];
  /** The entity's new row, or null if that is deleted. */
  row: Encoded | null | undefined;
  /** The one whose function is being called. */
  step: NamedStep | undefined;
  private readonly queue: { readonly event: Fields; readonly depth: number }[] = [];
  private outputBytes = 0;

  constructor(
    private readonly course: Course,
    private readonly cause: Cause,
  ) {}

  ofEvent(event: Fields): void {
    this.queue.push({ event, depth: 0 });
    this.drain();
  }

  /** A timer whose step has left the config does nothing. */
  ofTimer({ step: owner, name }: Timer): void {
    const step = this.course.steps.find((one) => one.name === owner && one.onTimer);
    if (!step?.onTimer) return;
    if (step.kind === 'fold') this.setRow(this.call(step, step.onTimer, this.storedRow, name));
    else this.enqueue(this.call(step, step.onTimer, name), 1);
    this.drain();
  }

  private get state(): GroupState {
    if (this.cause.state) return this.cause.state;
    throw this.course.place.error(`step ${this.step!.name} keeps state`, 'Say in by whose state it is.');
  }

  private get storedRow(): unknown {
    const [{ encoder }, [shape, row] = []] = [this.course, this.state.row];
    return shape === undefined || shape === encoder.shape ? row : encoder.adapt(row);
  }

  /** Were state to go by the place in a list, an edit of the list would give one step another's. */
  private stateOf(step: NamedStep): GroupState {
    const { keepers, place } = this.course;
    if (!keepers.has(step.name)) keepers.set(step.name, step);
    if (keepers.get(step.name) !== step) throw sharedState(step.name, place);
    return this.state;
  }

  private drain(): void {
    for (const [at, { event, depth }] of this.queue.entries()) {
      const output = this.pass(event, depth);
      this.step = undefined;
      if (!output) continue;
      const encoded = this.course.encoder.encode(output);
      this.outputBytes += encoded.body.length;
      if (this.outputBytes > OUTPUT_BYTES_MAX) fail(`one event leads to more than ${OUTPUT_BYTES_MAX} bytes`);
      this.events.push({ ...encoded, number: at + Number(this.cause.isTimer) });
    }
  }

  /** Gives the event as it comes out of the last step, if it does. */
  private pass(given: Fields, depth: number): Fields | undefined {
    let event = given;
    for (const step of this.course.steps) {
      if (step.kind === 'fold') return void this.setRow(this.call(step, step.onEvent, this.storedRow, event));
      const result = this.call(step, step.onEvent, event);
      if (step.kind === 'filter' && !result) return undefined;
      if (step.kind === 'derive') this.enqueue(result, depth + 1);
      if (step.kind === 'enrich' && result !== undefined && result !== null) event = { ...event, ...asFields(result) };
    }
    return event;
  }

  private enqueue(result: unknown, depth: number): void {
    const events = [result ?? []].flat();
    if (events.length > 0 && depth > DEPTH_MAX) fail(`events are derived from one another more than ${DEPTH_MAX} deep`);
    if (this.queue.length + events.length > DERIVED_MAX + 1) fail(`one event leads to more than ${DERIVED_MAX}`);
    for (const event of events) this.queue.push({ event: { ...asFields(event) }, depth });
  }

  private setRow(result: unknown): void {
    const { encoder } = this.course;
    if (result === undefined || (result === null && this.state.row === undefined)) return;
    this.row = result === null ? null : encoder.encode({ ...asFields(result), ...this.cause.keyFields() });
    this.state.row = this.row ? [encoder.shape, encoder.decode(this.row)] : undefined;
  }

  private call(step: NamedStep, work: NamedStep['onEvent'], ...args: unknown[]): unknown {
    this.step = step;
    const result = work(...([...args, this.contextOf(step)] as never[]));
    if (!(result instanceof Promise)) return result;
    result.catch(() => undefined);
    throw this.course.place.error(
      `step ${step.name} is async`,
      'A replay must give the same result: take data from tables.',
    );
  }

  private contextOf(own: NamedStep): StepContext {
    const { name: step, onTimer } = own;
    const { id, timeMs, isTimer } = this.cause;
    return {
      time: timeMs,
      store: {
        get: (key) => this.stateOf(own).get(step, key),
        set: (key, value) => this.stateOf(own).set(step, key, value),
        delete: (key) => this.stateOf(own).set(step, key, undefined),
      },
      setTimer: (time, name = '') => {
        if (!onTimer) throw this.course.place.error(`step ${step} sets a timer, and has no onTimer`, 'Give it one.');
        if (!(typeof time === 'number' && time >= 0 && time <= FOREVER_MS))
          fail("a timer's time is not milliseconds since 1970");
        if (isTimer && time <= timeMs) fail('a timer sets one that is not later');
        this.stateOf(own).setTimer({ dueMs: Math.ceil(time), step, name, cause: id });
      },
      clearTimer: (name = '') => this.stateOf(own).clearTimer(step, name),
      lookup: (table, ...key) => this.course.tables.find(table, key, timeMs) as never,
    };
  }
}

function asFields(result: unknown): Fields {
  return isMapping(result) ? result : fail('it returned something that is not an object');
}

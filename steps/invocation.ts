// Runs one event or timer through the steps, with all the events that it derives. Its output and its changes of state
// are only gathered here, so that an invocation which fails has no effect.
import { isMapping } from '../base/mapping.ts';
import { FOREVER_MS } from '../base/time.ts';
import type { Place } from '../config/place.ts';
import { fail } from '../schema/incomputable.ts';
import type { GroupState, Timer } from './group-state.ts';
import { asyncStepError, type NamedStep, sharedStateError } from './load-steps.ts';
import type { Encoded, OutputEncoder } from './output-encoder.ts';
import type { Fields, StepContext } from './step.ts';
import type { StepTables } from './step-tables.ts';
import type { Guard } from './watch/guard.ts';

const DEPTH_MAX = 16;
const DERIVED_MAX = 10_000;
const OUTPUT_BYTES_MAX = 2 ** 24;

/** What all the invocations of one operator have in common. */
export interface StepChain {
  readonly steps: readonly NamedStep[];
  readonly encoder: OutputEncoder;
  readonly tables: StepTables;
  readonly place: Place;
  /** It is undefined where the steps run in their caller's process. */
  readonly guard: Guard | undefined;
  /** State is stored under a step's name, so only one step of each name may use it. This holds the first that did. */
  readonly stateOwners: Map<string, NamedStep>;
}

/** The event or the timer that starts an invocation. */
export interface Trigger {
  /** The ids of derived events are made from it. */
  readonly id: string;
  readonly timeMs: number;
  readonly isTimer: boolean;
  /** It is undefined if the steps have no `by`. */
  readonly state: GroupState | undefined;
  /** Gives the fields of `by`, which are set in a fold's row. */
  keyFields(): Fields;
}

export class Invocation {
  /** The events to write. `number` is 0 for the input event, and counts the derived events from 1. */
  readonly events: (Encoded & { readonly number: number })[] = [];
  /** The fold's new row. It is null if the row is deleted, and undefined if it stays as it is. */
  row: Encoded | null | undefined;
  /** The step whose function is running, for the message of a failure. */
  step: NamedStep | undefined;
  private readonly queue: { readonly event: Fields; readonly depth: number }[] = [];
  private outputBytes = 0;

  constructor(
    private readonly chain: StepChain,
    private readonly trigger: Trigger,
  ) {}

  runEvent(event: Fields): void {
    this.queue.push({ event, depth: 0 });
    this.drain();
  }

  /** A timer whose step has left the config does nothing. */
  runTimer({ step: owner, name }: Timer): void {
    const step = this.chain.steps.find((one) => one.name === owner && one.onTimer);
    if (!step?.onTimer) return;
    if (step.kind === 'fold') this.setRow(this.call(step, step.onTimer, this.storedRow, name));
    else this.enqueue(this.call(step, step.onTimer, name), 1);
    this.drain();
  }

  private get state(): GroupState {
    if (this.trigger.state) return this.trigger.state;
    throw this.chain.place.error(`step ${this.step!.name} keeps state`, 'Say in by whose state it is.');
  }

  private get storedRow(): unknown {
    const { encoder } = this.chain;
    const [schemaDigest, row] = this.state.row ?? [];
    return schemaDigest === undefined || schemaDigest === encoder.schemaDigest ? row : encoder.adapt(row);
  }

  /**
   * Steps of one name cannot be told apart by their position, since an edit of the list would then swap their state.
   */
  private stateOf(step: NamedStep): GroupState {
    const { stateOwners, place } = this.chain;
    if (!stateOwners.has(step.name)) stateOwners.set(step.name, step);
    if (stateOwners.get(step.name) !== step) throw sharedStateError(step.name, place);
    return this.state;
  }

  private drain(): void {
    for (const [at, { event, depth }] of this.queue.entries()) {
      const output = this.runSteps(event, depth);
      this.step = undefined;
      if (!output) continue;
      const encoded = this.chain.encoder.encode(output);
      this.outputBytes += encoded.body.length;
      if (this.outputBytes > OUTPUT_BYTES_MAX) fail(`one event leads to more than ${OUTPUT_BYTES_MAX} bytes`);
      this.events.push({ ...encoded, number: at + Number(this.trigger.isTimer) });
    }
  }

  /** Gives the event as it comes out of the last step, if it does. */
  private runSteps(given: Fields, depth: number): Fields | undefined {
    let event = given;
    for (const step of this.chain.steps) {
      if (step.kind === 'fold') {
        this.setRow(this.call(step, step.onEvent, this.storedRow, event));
        return undefined;
      }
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
    const { encoder } = this.chain;
    if (result === undefined || (result === null && this.state.row === undefined)) return;
    this.row = result === null ? null : encoder.encode({ ...asFields(result), ...this.trigger.keyFields() });
    this.state.row = this.row ? [encoder.schemaDigest, encoder.decode(this.row)] : undefined;
  }

  private call(step: NamedStep, work: NamedStep['onEvent'], ...args: unknown[]): unknown {
    this.step = step;
    this.chain.guard?.reach(step.number);
    const result = work(...([...args, this.contextOf(step)] as never[]));
    if (!(result instanceof Promise)) return result;
    result.catch(() => undefined);
    throw asyncStepError(step.name, this.chain.place);
  }

  private contextOf(own: NamedStep): StepContext {
    const { name: step, onTimer } = own;
    const { id, timeMs, isTimer } = this.trigger;
    return {
      time: timeMs,
      store: {
        get: (key) => this.stateOf(own).get(step, key),
        set: (key, value) => this.stateOf(own).set(step, key, value),
        delete: (key) => this.stateOf(own).set(step, key, undefined),
      },
      setTimer: (time, name = '') => {
        if (!onTimer) throw this.chain.place.error(`step ${step} sets a timer, and has no onTimer`, 'Give it one.');
        if (!(typeof time === 'number' && time >= 0 && time <= FOREVER_MS))
          fail("a timer's time is not milliseconds since 1970");
        if (isTimer && time <= timeMs) fail('a timer sets one that is not later');
        this.stateOf(own).setTimer({ dueMs: Math.ceil(time), step, name, cause: id });
      },
      clearTimer: (name = '') => this.stateOf(own).clearTimer(step, name),
      lookup: (table, ...key) => this.chain.tables.find(table, key, timeMs) as never,
    };
  }
}

function asFields(result: unknown): Fields {
  return isMapping(result) ? result : fail('it returned something that is not an object');
}

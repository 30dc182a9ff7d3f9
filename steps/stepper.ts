import { ByteWriter, Span } from '../base/bytes.ts';
import { digest } from '../base/digest.ts';
import { EvertError, messageOf } from '../base/errors.ts';
import { findHeader, HEADER, type Headers, HeaderWriter, keepHeaders, NO_HEADERS } from '../log/headers.ts';
import { clockBefore } from '../runtime/event-clock.ts';
import type { TablePartition } from '../runtime/lookups/table-partition.ts';
import type { Event, Group, Operator, OperatorContext } from '../runtime/operators/operator.ts';
import { fullReason, OperatorFailure } from '../runtime/operators/operator.ts';
import type { Task } from '../runtime/operators/task.ts';
import type { Outputs } from '../runtime/outputs.ts';
import { Misfit } from '../schema/from-json.ts';
import { Incomputable } from '../schema/incomputable.ts';
import type { Bytes } from '../schema/keys/byte-string.ts';
import { fromBytes } from '../schema/keys/byte-string.ts';
import { partsOfKey } from '../schema/keys/key-parts.ts';
import { jsonOfKeyPart } from '../schema/keys/typed-key.ts';
import { jsonWriter } from '../schema/to-json.ts';
import { GroupState, groupOfTimer } from './group-state.ts';
import { type Cause, type Course, Passage } from './invocation.ts';
import type { NamedStep } from './load-steps.ts';
import { OutputEncoder } from './output-encoder.ts';
import type { StepsPlan } from './plan.ts';
import type { Fields } from './step.ts';
import { StepTables } from './step-tables.ts';

/** A timer that keeps setting the next one gets the rest in later rounds. */
const FIRINGS_IN_A_ROW_MAX = 1000;
const DETAIL_LENGTH_MAX = 1000;
const ID = HEADER.id.text();

export class Stepper implements Operator {
  readonly needsOrder = true;
  readonly graceMs = 0;
  /** A step can make megabytes of one event. */
  readonly eventsPerSizeCheck = 2;
  heldBytes = 0;
  private readonly outputs: Outputs;
  private readonly course: Course;
  private readonly toJson: (event: unknown) => unknown;
  /** Whether all of a key's events come from one partition, whose own time can then put the timers among them. */
  private readonly isInPlace: boolean;
  /** The rows that have changed since the last flush. */
  private readonly rows = new Map<Bytes, Span | null>();
  private readonly headers = new HeaderWriter();

  constructor(
    private readonly plan: StepsPlan,
    steps: readonly NamedStep[],
    { tables, outputs, counts }: OperatorContext,
  ) {
    const { stage, event, repartitions } = plan;
    this.outputs = outputs;
    this.course = {
      steps,
      encoder: new OutputEncoder(plan),
      tables: new StepTables(plan, tables, counts),
      place: stage.place,
      keepers: new Map(),
    };
    this.toJson = jsonWriter(event.type);
    this.isInPlace = stage.input.kind === 'stream' && repartitions[0]?.isNeeded === false;
  }

  awaited(timeMs: number): TablePartition | undefined {
    return this.course.tables.awaited(timeMs);
  }

  timersBefore({ headers, timeMs }: Event): number | undefined {
    return this.isInPlace ? Math.max(timeMs, clockBefore(headers)) : undefined;
  }

  take(
    task: Task,
    { key: group }: Group,
    { body, headers, timeMs }: Event,
    key: Span | null,
  ): OperatorFailure | undefined {
    const cause = this.causeOf(task, group, findHeader(headers, HEADER.id)?.text() ?? '', timeMs, false);
    const passage = new Passage(this.course, cause);
    const event = this.toJson(this.plan.event.decode(body)) as Fields;
    const refusal = attempt(passage, () => passage.ofEvent(event));
    if (!refusal) this.settle(task, group, cause, passage, key, headers);
    return refusal;
  }

  fire(task: Task, _dueMs: number, name: Bytes, untilMs: number): void {
    this.fireGroup(task, groupOfTimer(name), untilMs);
  }

  flush(nowMs: number): void {
    for (const [key, row] of this.rows) this.outputs.addRow(key, row && this.outputs.startValue().span(row), nowMs);
    this.rows.clear();
    this.heldBytes = 0;
  }

  fireGroup(task: Task, group: Bytes, untilMs: number): boolean {
    for (let count = 0; count < FIRINGS_IN_A_ROW_MAX; count++) {
      const state = new GroupState(task, group);
      const [timer] = state.timers;
      if (!timer || timer.dueMs > untilMs || this.awaited(timer.dueMs)) return true;
      state.clearTimer(timer.step, timer.name);
      state.commit();
      const cause = this.causeOf(task, group, digest(timer, 24), timer.dueMs, true);
      const passage = new Passage(this.course, cause);
      const refusal = attempt(passage, () => passage.ofTimer(timer));
      if (refusal) this.rejectTimer(group, timer.dueMs, refusal);
      else this.settle(task, group, cause, passage, new ByteWriter().latin1(group), NO_HEADERS);
    }
    return false;
  }

  private rejectTimer(group: Bytes, dueMs: number, failure: OperatorFailure): void {
    const { outputs } = this;
    outputs.addDeadLetter(
      { key: group, timeMs: Math.min(dueMs, Date.now()), reason: fullReason(failure), topic: this.plan.stage.topic },
      `a timer went to ${outputs.deadLetters.topic}: ${failure.reason}`,
    );
  }

  private causeOf(task: Task, group: Bytes, id: string, timeMs: number, isTimer: boolean): Cause {
    const keyFields = (): Fields => {
      const { tableKey, output } = this.plan;
      const parts = partsOfKey(fromBytes(group), tableKey!.length);
      return Object.fromEntries(
        tableKey!.map(({ field }, at) => [field, jsonOfKeyPart(output.type, field, parts[at]!)]),
      );
    };
    return { id, timeMs, isTimer, state: this.plan.group && new GroupState(task, group), keyFields };
  }

  private settle(
    task: Task,
    group: Bytes,
    cause: Cause,
    { events, row }: Passage,
    key: Span | null,
    own: Headers,
  ): void {
    const { outputs, headers } = this;
    cause.state?.commit();
    if (row !== undefined) {
      this.rows.set(group, row?.body ?? null);
      this.heldBytes += group.length + (row?.body.length ?? 0);
    }
    for (const event of events) {
      if (event.number > 0) {
        keepHeaders(own, (name) => name !== ID, headers);
        // Without the name, it could be the id of an event that earlier steps derived from the same one.
        headers.add(HEADER.id, Span.of(`${cause.id}+${this.plan.stage.name}.${event.number}`));
      }
      const value = outputs.startValue().span(event.body);
      outputs.addEvent(
        task.number,
        cause.timeMs,
        event.key === undefined ? key : event.key,
        value,
        event.number > 0 ? headers : own,
      );
    }
  }
}

/** A mistake in the config, or a failure of the disk, is not the event's fault and stops the part. */
function attempt(passage: Passage, work: () => void): OperatorFailure | undefined {
  try {
    work();
    return undefined;
  } catch (error) {
    if (error instanceof EvertError || isLevelFailure(error)) throw error;
    const subject = passage.step ? `step ${passage.step.name}` : 'its steps';
    if (error instanceof Misfit)
      return new OperatorFailure(
        'its output does not fit the schema',
        `${error.path.length > 0 ? `field ${error.path.join('.')}` : 'it'} ${error.message}`,
      );
    if (error instanceof Incomputable) return new OperatorFailure(`in ${subject}, ${error.message}`);
    return new OperatorFailure(`${subject} threw`, messageOf(error).slice(0, DETAIL_LENGTH_MAX));
  }
}

function isLevelFailure(error: unknown): boolean {
  return error instanceof Error && 'code' in error && String(error.code).startsWith('LEVEL_');
}

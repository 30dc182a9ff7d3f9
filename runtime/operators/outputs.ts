import { ByteWriter, Span } from '../../base/bytes.ts';
import type { StageCounts } from '../../coordination/cuts.ts';
import type { Names } from '../../coordination/names.ts';
import { HEADER, type Headers, HeaderWriter } from '../../log/headers.ts';
import type { Batch } from '../../log/log.ts';
import { partitionFor } from '../../log/partitioner.ts';
import { RecordBatchBuilder } from '../../log/record-batch-builder.ts';
import { startFrame } from '../../schema/frame.ts';
import type { Bytes } from '../../schema/keys/byte-string.ts';
import { Unreadable } from '../../schema/registry.ts';
import type { TaskState } from '../../store/task-state.ts';
import { deadLetterTopic, stateTopic } from '../topics.ts';
import type { OperatorPlan } from './operator-plan.ts';

/** A reason whose `detail` goes into the dead letter alone, because a user's message may quote the event. */
export class StepFailure extends Unreadable {
  constructor(
    reason: string,
    readonly detail?: string,
  ) {
    super(reason);
  }
}

/** All that a worker of an operator writes in one transaction. */
export class Outputs {
  readonly hop: RecordBatchBuilder | undefined;
  readonly deadLetters: RecordBatchBuilder;
  /** The first dead letter since this was last cleared, for the log. */
  notice: string | undefined;
  private readonly output: RecordBatchBuilder;
  private readonly changelog: RecordBatchBuilder;
  private readonly key = new ByteWriter();
  private readonly value = new ByteWriter();

  constructor(
    names: Names,
    private readonly plan: OperatorPlan,
    private readonly schemaId: number,
    private readonly states: ReadonlyMap<number, TaskState>,
    private readonly counts: StageCounts,
  ) {
    const { join, hops } = plan;
    this.hop = hops[0] && new RecordBatchBuilder(hops[0].topic, join.partitions);
    this.output = new RecordBatchBuilder(join.topic, join.partitions);
    this.deadLetters = new RecordBatchBuilder(deadLetterTopic(names, join), 1);
    this.changelog = new RecordBatchBuilder(stateTopic(names, join), join.partitions);
  }

  get sizeBytes(): number {
    let sizeBytes = this.output.sizeBytes + (this.hop?.sizeBytes ?? 0) + this.deadLetters.sizeBytes;
    for (const state of this.states.values()) sizeBytes += state.changedBytes;
    return sizeBytes;
  }

  /** Starts a value of the output. It holds until the next call. */
  frame(): ByteWriter {
    return startFrame(this.value, this.schemaId);
  }

  /** One with no key stays with its task. */
  event(task: number, timeMs: number, key: Span | null, value: Span, headers: Headers): void {
    const { partitions } = this.output;
    this.output.add(key ? partitionFor(key, partitions) : task % partitions, timeMs, key, value, headers);
  }

  /** Null deletes the row. */
  row(key: Bytes, value: Span | null, nowMs: number): void {
    this.key.clear().latin1(key);
    this.output.add(partitionFor(this.key, this.output.partitions), nowMs, this.key, value);
  }

  /** Counts a dead letter, and gives the reason to store with it. */
  noteDeadLetter(what: string, { reason, detail }: StepFailure): string {
    this.counts.deadLetters++;
    this.notice ??= `${what} went to ${this.deadLetters.topic}: ${reason}`;
    return detail ? `${reason}: ${detail}` : reason;
  }

  rejectTimer(group: Bytes, dueMs: number, failure: StepFailure): void {
    const headers = new HeaderWriter()
      .add(HEADER.error, Span.of(this.noteDeadLetter('a timer', failure)))
      .add(HEADER.position, Span.of(this.plan.join.topic));
    this.deadLetters.add(0, Math.min(dueMs, Date.now()), this.key.clear().latin1(group), null, headers);
  }

  take(nowMs: number): Batch[] {
    for (const [task, state] of this.states) state.addChangesTo(this.changelog, task, nowMs);
    return [this.output, this.hop, this.deadLetters, this.changelog].flatMap((outbox) => outbox?.take() ?? []);
  }
}

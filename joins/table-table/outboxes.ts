import { ByteWriter, Span } from '../../base/bytes.ts';
import { tuning } from '../../base/tuning.ts';
import type { StageCounts } from '../../coordination/cuts.ts';
import type { Names } from '../../coordination/names.ts';
import { HEADER, HeaderWriter } from '../../log/headers.ts';
import type { Batch } from '../../log/log.ts';
import { partitionFor } from '../../log/partitioner.ts';
import { RecordBatchBuilder } from '../../log/record-batch-builder.ts';
import { deadLetterTopic, mailTopic, stateTopic } from '../../runtime/topics.ts';
import type { TaskState } from '../../store/task-state.ts';
import type { Outside } from './table-joiner.ts';
import type { TablePlan } from './table-plan.ts';

/** All that a worker of a join of tables writes in one transaction. */
export class Outboxes implements Outside {
  readonly homes: number;
  /** The earliest time of the mail that has not been taken. */
  mailMs = Infinity;
  /** How much may be gathered before the work pauses. */
  private allowedBytes = tuning.tableJoinCommitBytes;
  private readonly output: RecordBatchBuilder;
  private readonly post: RecordBatchBuilder;
  private readonly deadLetters: RecordBatchBuilder;
  private readonly changelog: RecordBatchBuilder;
  private readonly key = new ByteWriter();
  private readonly value = new ByteWriter();

  constructor(
    names: Names,
    private readonly plan: TablePlan,
    private readonly states: ReadonlyMap<number, TaskState>,
    private readonly counts: StageCounts,
    private readonly onDeadLetter: (reason: string) => void,
  ) {
    const { join, tasks } = plan;
    this.homes = plan.base.partitions;
    this.output = new RecordBatchBuilder(join.topic, join.partitions);
    this.post = new RecordBatchBuilder(mailTopic(names, join), tasks);
    this.deadLetters = new RecordBatchBuilder(deadLetterTopic(names, join), 1);
    this.changelog = new RecordBatchBuilder(stateTopic(names, join), tasks);
  }

  get sizeBytes(): number {
    let sizeBytes = this.output.sizeBytes + this.post.sizeBytes + this.deadLetters.sizeBytes;
    for (const state of this.states.values()) sizeBytes += state.changedBytes;
    return sizeBytes;
  }

  /** Gives the next kind of work its own share of the transaction, so that none is crowded out. */
  allowMore(share: number): void {
    this.allowedBytes = this.sizeBytes + share * tuning.tableJoinCommitBytes;
  }

  readonly isFull = (): boolean => this.sizeBytes >= this.allowedBytes;

  readonly taskOf: Outside['taskOf'] = (value, spread) => partitionFor(this.key.clear().latin1(value), spread);

  readonly write: Outside['write'] = (key, value, headers, timeMs) => {
    this.output.add(this.taskOf(key, this.output.partitions), timeMs, this.key, value, headers);
    if (value) this.counts.joined++;
  };

  readonly mail: Outside['mail'] = (to, key, value, timeMs) => {
    this.post.add(
      to,
      timeMs,
      this.key.clear().latin1(key),
      value === undefined ? null : this.value.clear().latin1(value),
    );
    this.mailMs = Math.min(this.mailMs, timeMs);
  };

  readonly reject: Outside['reject'] = (key, reason, timeMs) => {
    const headers = new HeaderWriter().add(HEADER.error, Span.of(reason));
    this.deadLetters.add(
      0,
      timeMs,
      this.key.clear().latin1(key),
      null,
      headers.add(HEADER.position, Span.of(this.plan.join.input.topic)),
    );
    this.counts.deadLetters++;
    this.onDeadLetter(reason);
  };

  take(): Batch[] {
    for (const [task, state] of this.states) state.addChangesTo(this.changelog, task, Date.now());
    this.mailMs = Infinity;
    return [this.output, this.post, this.deadLetters, this.changelog].flatMap((outbox) => outbox.take());
  }
}

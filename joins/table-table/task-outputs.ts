// What the tasks of a join of tables write: output rows, dead letters, and mail, which is the records that they send
// one another. A home is a task that has base rows.

import { ByteWriter } from '../../base/bytes.ts';
import { tuning } from '../../base/tuning.ts';
import type { StageCounts } from '../../coordination/cuts.ts';
import { partitionFor } from '../../log/partitioner.ts';
import type { RecordBatchBuilder } from '../../log/record-batch-builder.ts';
import type { Outputs } from '../../runtime/outputs.ts';
import type { Outside } from './table-joiner.ts';
import type { TablePlan } from './table-plan.ts';

/**
 * Gives the tasks of a join of tables their way into the worker's outputs, and tells them when to pause for a commit.
 */
export class TaskOutputs implements Outside {
  readonly homes: number;
  /** The earliest time of the mail that has not been committed. */
  mailMs = Infinity;
  /** How much may be gathered before the work pauses. */
  private allowedBytes = tuning.tableJoinCommitBytes;
  private readonly key = new ByteWriter();
  private readonly value = new ByteWriter();

  constructor(
    private readonly plan: TablePlan,
    private readonly outputs: Outputs,
    private readonly mailBuilder: RecordBatchBuilder,
    private readonly counts: StageCounts,
  ) {
    this.homes = plan.base.partitions;
  }

  /** Gives the next kind of work its own share of the transaction, so that none is crowded out. */
  allowMore(share: number): void {
    this.allowedBytes = this.outputs.sizeBytes + share * tuning.tableJoinCommitBytes;
  }

  readonly isFull = (): boolean => this.outputs.sizeBytes >= this.allowedBytes;

  readonly taskOf: Outside['taskOf'] = (value, spread) => partitionFor(this.key.clear().latin1(value), spread);

  readonly write: Outside['write'] = (key, value, headers, timeMs) => {
    this.outputs.addRow(key, value, timeMs, headers);
    if (value) this.counts.joined++;
  };

  readonly mail: Outside['mail'] = (to, key, value, timeMs) => {
    const content = value === undefined ? null : this.value.clear().latin1(value);
    this.mailBuilder.add(to, timeMs, this.key.clear().latin1(key), content);
    this.mailMs = Math.min(this.mailMs, timeMs);
  };

  readonly clear: Outside['clear'] = (key, timeMs, lookup) =>
    this.outputs.clearDeadLetter({ key, timeMs, topic: this.plan.stage.input.topic }, lookup);

  readonly reject: Outside['reject'] = (key, reason, timeMs) => {
    const { topic } = this.plan.stage.input;
    this.outputs.addDeadLetter({ key, timeMs, reason, topic }, `a row is left out, and is a dead letter: ${reason}`);
  };
}

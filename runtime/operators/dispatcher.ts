// Takes each record of an operator's inputs to the task of its group: here, or through the repartition topic.
import { ByteWriter } from '../../base/bytes.ts';
import type { StageCounts } from '../../coordination/cuts.ts';
import { partitionFor } from '../../log/partitioner.ts';
import { isTooLarge } from '../../log/record-batch-builder.ts';
import type { RecordCursor } from '../../log/record-cursor.ts';
import { setSchemaId } from '../../schema/frame.ts';
import { Incomputable } from '../../schema/incomputable.ts';
import { GroupKey } from '../../schema/keys/group-key.ts';
import { RecordLayout } from '../../schema/layout.ts';
import { Unreadable } from '../../schema/registry.ts';
import { type ColumnWriter, columnWriter } from '../../sql/columns.ts';
import { compile } from '../../sql/compile.ts';
import { asCondition } from '../../sql/logic.ts';
import type { Compiled } from '../../sql/values.ts';
import { type EventReader, STREAM } from '../event-reader.ts';
import type { Handler, Pause } from '../input.ts';
import type { TableTask } from '../lookups/table-task.ts';
import { LATE, type Operator } from './operator.ts';
import type { OperatorPlan } from './operator-plan.ts';
import type { Outputs } from './outputs.ts';
import type { Task } from './task.ts';

const COMMIT_BYTES = 4 * 2 ** 20;
/** Larger, because a window that does not stay for the next of its events is written and read again whole. */
const HELD_BYTES = 32 * 2 ** 20;
/** An event adds little to an aggregate, but a step can make megabytes of one. */
const RECORDS_A_CHECK = { aggregate: 64, steps: 2 };
const TOO_LARGE = new Unreadable('it is too large to be repartitioned');

type Fate = 'joined' | 'filtered' | 'forwarded' | 'needs-cut' | 'needs-commit' | Unreadable;

export interface DispatcherParts {
  readonly plan: OperatorPlan;
  readonly eventReader: EventReader;
  readonly operator: Operator;
  readonly outputs: Outputs;
  readonly tasks: ReadonlyMap<number, Task>;
  readonly counts: StageCounts;
  readonly hopSchemaId: number | undefined;
}

export class Dispatcher implements Handler {
  awaited: TableTask | undefined;
  /** The latest time of the events that the tasks have taken, and how many those are. */
  readonly taken = { latestMs: 0, count: 0 };
  private readonly where: Compiled | undefined;
  private readonly columns: readonly ColumnWriter[];
  private readonly groupRecord = new ByteWriter();
  private readonly groupLayout: RecordLayout | undefined;
  private readonly groupKey: GroupKey | undefined;
  private readonly startMs: number;

  constructor(private readonly parts: DispatcherParts) {
    const { filters, group, join } = parts.plan;
    const { layout } = parts.eventReader;
    this.where = filters[0]![0] && asCondition('WHERE', compile(filters[0]![0], layout));
    this.columns = group?.columns.map((column) => columnWriter(column, layout)) ?? [];
    this.groupLayout = group && new RecordLayout(group.record);
    this.groupKey = group && new GroupKey(this.groupLayout!, group.key);
    this.startMs = typeof join.start === 'number' ? join.start : 0;
  }

  get isFull(): boolean {
    return this.parts.outputs.sizeBytes >= COMMIT_BYTES || this.parts.operator.heldBytes >= HELD_BYTES;
  }

  loadSchema(record: RecordCursor): Promise<void> {
    return this.parts.eventReader.loadSchema(record);
  }

  run(input: number, record: RecordCursor, nowMs: number): Pause {
    const { eventReader, counts, outputs, plan } = this.parts;
    const recordsACheck = RECORDS_A_CHECK[plan.join.operator!.kind];
    for (let number = 1; record.next(); number++) {
      if (number % recordsACheck === 0 && this.isFull) return pauseAt(record, 'needs-commit');
      const reading = eventReader.read(input, record, nowMs);
      if (reading === 'needs-schema') return pauseAt(record, reading);
      if (typeof reading === 'number' && eventReader.timeMs < this.startMs) continue;
      const fate = typeof reading === 'number' ? this.attempt(input, record) : reading;
      if (fate === 'needs-cut' || fate === 'needs-commit') return pauseAt(record, fate);
      if (fate instanceof Unreadable) {
        const reason = outputs.noteDeadLetter(`the record at ${record.place()}`, fate);
        eventReader.reject(input, record, reason, outputs.deadLetters);
        if (fate === LATE) counts.late++;
      } else if (fate !== 'forwarded') counts[fate]++;
      if (eventReader.isSkewed) counts.marked++;
    }
    return 'done';
  }

  private attempt(input: number, record: RecordCursor): Fate {
    try {
      return this.handle(input, record);
    } catch (error) {
      if (error instanceof Incomputable) return new Unreadable(`it cannot be computed: ${error.message}`);
      throw error;
    }
  }

  private handle(input: number, record: RecordCursor): Fate {
    const { eventReader, operator, tasks, plan } = this.parts;
    const { body, timeMs } = eventReader;
    if (this.where && this.where.evaluate(body) !== true) return 'filtered';
    const refusal = operator.refusal?.(eventReader);
    if (refusal) return refusal;
    const { partition } = record.source;
    let [home, group] = [partition, ''];
    if (this.groupKey) {
      const { groupRecord } = this;
      groupRecord.clear();
      for (const column of this.columns) column.write(body, groupRecord);
      this.groupLayout!.locate(groupRecord);
      const key = this.groupKey.read(groupRecord);
      [home, group] = [partitionFor(key, plan.join.partitions), key.text('latin1')];
    }
    const task = tasks.get(home);
    // A short cut that depended on who holds which task would let an event overtake those that went before a new deal.
    if (!task || (operator.needsOrder && input === STREAM && home !== partition)) return this.forward(home, record);
    const timersMs = operator.timersBefore?.(eventReader) ?? -1;
    this.awaited = operator.awaited?.(Math.max(timeMs, timersMs));
    if (this.awaited) return 'needs-cut';
    if (task.earliestMs <= timersMs && !operator.fireGroup!(task, group, timersMs)) return 'needs-commit';
    this.taken.count++;
    this.taken.latestMs = Math.max(this.taken.latestMs, timeMs);
    return operator.take(task, { key: group, record: this.groupRecord }, eventReader, record.key) ?? 'joined';
  }

  private forward(home: number, { key }: RecordCursor): Fate {
    const { eventReader, outputs, hopSchemaId } = this.parts;
    const { value, headers, timeMs } = eventReader;
    if (isTooLarge(key, value, headers)) return TOO_LARGE;
    outputs.hop!.add(home, timeMs, key, setSchemaId(value, hopSchemaId!), headers);
    return 'forwarded';
  }
}

function pauseAt(record: RecordCursor, pause: Pause): Pause {
  record.putBack();
  return pause;
}

import type { JoinConfig } from '../config/config.ts';
import type { StageCut } from '../coordination/cuts.ts';
import type { Fetched, Log, Offsets, Position } from '../log/log.ts';
import { advance } from '../log/offsets.ts';
import { RecordCursor } from '../log/record-cursor.ts';
import type { TableTask } from './lookups/table-task.ts';

/** One to work on, and the next on its way. */
const FETCHES_HELD_MAX = 2;
const HELD_BYTES_MAX = 32 * 2 ** 20;

/** Why `run` has returned. Unless it is done, the cursor's next record is the one that it stopped at. */
export type Pause = 'done' | 'needs-schema' | 'needs-cut' | 'needs-commit';

export interface Handler {
  /** The table that `run` last paused for. */
  readonly awaited?: TableTask | undefined;
  run(input: number, records: RecordCursor, nowMs: number): Pause;
  /** Fetches the schema that `run` paused for. */
  loadSchema(record: RecordCursor): Promise<void>;
}

/** One partition of a topic that a join reads, with the records that are fetched and not yet joined. */
export class Input implements Position {
  /** Every record below this has had its effect on the outboxes. */
  doneOffset: number;
  heldBytes = 0;
  /** The table without whose next cut the first record held cannot be joined. */
  awaited: TableTask | undefined;
  private end = 0;
  private readonly held: { readonly records: RecordCursor; readonly next: number; readonly sizeBytes: number }[] = [];

  constructor(
    readonly number: number,
    readonly topic: string,
    readonly partition: number,
    /** Where to fetch from. */
    public offset: number,
  ) {
    this.doneOffset = offset;
  }

  get hasRoom(): boolean {
    return this.held.length < FETCHES_HELD_MAX;
  }

  get lag(): number {
    return Math.max(0, this.end - this.doneOffset);
  }

  get isHolding(): boolean {
    return this.held.length > 0;
  }

  accept(fetched: Fetched): void {
    this.end = fetched.readableEnd;
    if (fetched.next === this.offset) return;
    const sizeBytes = fetched.batches.reduce((sum, batch) => sum + batch.length, 0);
    this.held.push({ records: new RecordCursor(fetched), next: fetched.next, sizeBytes });
    this.heldBytes += sizeBytes;
    this.offset = fetched.next;
  }

  /** Joins what it holds, up to the first record that must wait. */
  async drain(joiner: Handler): Promise<void> {
    this.awaited = undefined;
    while (this.held.length > 0) {
      const { records, next, sizeBytes } = this.held[0]!;
      const pause = joiner.run(this.number, records, Date.now());
      if (pause === 'needs-schema') await joiner.loadSchema(records);
      else if (pause !== 'done') {
        this.doneOffset = records.offset;
        this.awaited = joiner.awaited;
        return;
      } else {
        this.doneOffset = next;
        this.heldBytes -= sizeBytes;
        this.held.shift();
      }
    }
  }
}

/** Whether a worker may fetch more for its inputs. */
export function canHoldMore(inputs: readonly Input[]): boolean {
  return inputs.reduce((sum, input) => sum + input.heldBytes, 0) < HELD_BYTES_MAX;
}

/** Gives each input what was fetched for it. */
export function acceptAll(
  inputs: readonly Input[],
  results: readonly Fetched[],
  warn: (message: string) => void,
): void {
  const byPartition = new Map(inputs.map((input) => [`${input.topic}/${input.partition}`, input]));
  for (const fetched of results) {
    const { topic, partition, offset, next } = fetched;
    const input = byPartition.get(`${topic}/${partition}`);
    if (input && fetched.expired)
      warn(`offsets ${offset} to ${next - 1} of ${topic}, partition ${partition}, expired before they were joined`);
    input?.accept(fetched);
  }
}

/** The inputs of a cut, moved on to what has had its effect. */
export function doneOffsets(cut: StageCut, inputs: readonly Input[]): Offsets {
  return advance(
    cut.inputs,
    inputs.map(({ topic, partition, doneOffset }) => ({ topic, partition, offset: doneOffset })),
  );
}

/** A stream stage's own inputs have no retention: their records go once a committed cut has passed them. */
export async function trimOwn(log: Log, join: JoinConfig, committed: StageCut): Promise<void> {
  for (const [topic, offsets] of Object.entries(committed.inputs))
    if (topic !== join.input.topic && offsets.some((offset) => offset > 0)) await log.trim(topic, offsets);
}

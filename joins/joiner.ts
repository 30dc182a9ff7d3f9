// The hot loop. An Avro record is its fields end to end, so the output is the event's bytes and then each row's.
// Nothing here awaits, reads a clock, or makes an object for a record.
import { ByteWriter, Span } from '../base/bytes.ts';
import type { JoinCounts } from '../log/cuts.ts';
import { HEADER, HeaderWriter } from '../log/headers.ts';
import { Outbox, RECORD_BYTES_MAX } from '../log/outbox.ts';
import { murmur2, partitionFor, partitionOfHash } from '../log/partitioner.ts';
import type { RecordCursor } from '../log/record-cursor.ts';
import { EventStamp } from '../schema/event-stamp.ts';
import { bodyOf, FRAME_BYTES, schemaIdOf, setSchemaId, startFrame } from '../schema/frame.ts';
import { KeyReader } from '../schema/key-text.ts';
import { RecordLayout } from '../schema/layout.ts';
import { type Projection, projection } from '../schema/projection.ts';
import { BySchema, MALFORMED, type Registry, Unreadable } from '../schema/registry.ts';
import type { JoinPlan, Step } from './plan.ts';
import type { TableTask } from './table-task.ts';

/** Why `run` has returned. Unless it is done, the cursor's next record is the one that it stopped at. */
export type Pause = 'done' | 'needs-schema' | 'needs-cut';

/** An input is a step's topic, by the step's number, or the stream. */
export const STREAM = -1;
const NULL_BRANCH = 0;
const SKEWED = Span.of('skewed');
const TOO_LARGE = 'it would be too large for the log once joined';

type MissReason = keyof JoinCounts['misses'];

export interface StepParts {
  readonly step: Step;
  readonly schemaId: number;
  readonly tasks: readonly TableTask[];
}

interface Stage extends StepParts {
  readonly key: KeyReader;
  readonly fieldCount: number;
  readonly readers: BySchema<Projection>;
  readonly outbox: Outbox;
  readonly labels: Readonly<Record<MissReason | 'before-history' | 'unknown', Span>>;
}

export class Joiner {
  readonly outboxes: readonly Outbox[];
  /** The table that `run` last paused for. */
  awaited: TableTask | undefined;
  /** The first dead letter since this was last cleared, for the log. */
  deadLetterNotice: string | undefined;

  private readonly stages: readonly Stage[];
  private readonly layout: RecordLayout;
  private readonly stamp: EventStamp;
  private readonly outputKey: KeyReader | undefined;
  private readonly output: Outbox;
  private readonly deadLetters: Outbox;
  private readonly value = new ByteWriter(1024);
  private readonly body = new Span();
  private readonly headers = new HeaderWriter();

  constructor(
    { join, output, key, deadLetterTopic }: JoinPlan,
    steps: readonly StepParts[],
    private readonly outputSchemaId: number,
    registry: Registry,
    readonly counts: JoinCounts,
  ) {
    const layout = new RecordLayout(output.type);
    this.layout = layout;
    this.stamp = new EventStamp(join.stream.topic, layout, join.stream);
    this.outputKey = key && new KeyReader(layout, key);
    this.output = new Outbox(join.topic, join.partitions);
    this.deadLetters = new Outbox(deadLetterTopic, 1);
    this.stages = steps.map((parts) => {
      const { lookup, input, on, topic } = parts.step;
      const label = (reason: string): Span => Span.of(`${lookup.name}:${reason}`);
      return {
        ...parts,
        key: new KeyReader(layout, on),
        fieldCount: input.type.fields.length,
        readers: new BySchema(registry, (writer) => projection(writer, input)),
        outbox: new Outbox(topic, parts.tasks.length),
        labels: {
          'null-key': label('null-key'),
          'no-row': label('no-row'),
          deleted: label('deleted'),
          'before-history': label('before-history'),
          unknown: label('unknown'),
        },
      };
    });
    this.outboxes = [...this.stages.map((stage) => stage.outbox), this.output, this.deadLetters];
  }

  /** Fetches the schema that `run` paused for. */
  async loadSchema(input: number, record: RecordCursor): Promise<void> {
    await this.stages[Math.max(input, 0)]!.readers.load(schemaIdOf(record.value));
  }

  run(input: number, record: RecordCursor, nowMs: number): Pause {
    const first = Math.max(input, 0);
    const { readers, fieldCount } = this.stages[first]!;
    const { value, body, layout } = this;
    while (record.next()) {
      const read = readers.get(schemaIdOf(record.value));
      if (read === undefined) {
        record.putBack();
        return 'needs-schema';
      }
      if (read instanceof Unreadable) this.reject(record, read.reason, nowMs);
      else if (!read(bodyOf(record.value!, body), startFrame(value, 0))) this.reject(record, MALFORMED.reason, nowMs);
      else {
        layout.locate(bodyOf(value, body), fieldCount);
        if (this.handle(record, first, this.begin(record, input === STREAM, nowMs), nowMs)) continue;
        record.putBack();
        return 'needs-cut';
      }
    }
    return 'done';
  }

  /** Starts the output's headers, and returns the event's time. */
  private begin(record: RecordCursor, isFromStream: boolean, nowMs: number): number {
    const { stamp, headers, body } = this;
    headers.startFrom(record.headers);
    stamp.skewed = false;
    if (!isFromStream) return record.timeMs;
    stamp.fixTime(record, body, nowMs);
    headers.add(HEADER.id, stamp.fixId(record, body));
    return stamp.timeMs;
  }

  /** Takes the record through as many steps as its partition allows. False when it must wait, and nothing was done. */
  private handle(record: RecordCursor, first: number, timeMs: number, nowMs: number): boolean {
    const { stages, value, body, layout, counts } = this;
    const { partition } = record.source;
    let target = this.output;
    let targetPartition = -1;
    let schemaId = this.outputSchemaId;
    for (let number = first; number < stages.length; number++) {
      const stage = stages[number]!;
      const key = stage.key.read(body);
      const hash = key === null ? 0 : murmur2(key);
      const home = key === null ? partition : partitionOfHash(hash, stage.tasks.length);
      const task = stage.tasks[home]!;
      const isEarly = key !== null && timeMs >= task.watermarkMs;
      if (isEarly && home === partition && number === first) {
        this.awaited = task;
        return false;
      }
      if (isEarly || home !== partition) {
        target = stage.outbox;
        targetPartition = home;
        schemaId = stage.schemaId;
        break;
      }
      if (!(key === null ? this.miss(stage, 'null-key') : this.look(stage, task, key, hash, timeMs))) {
        counts.dropped++;
        return true;
      }
      layout.starts[stage.fieldCount + 1] = value.length - FRAME_BYTES;
      bodyOf(value, body);
    }
    if (this.stamp.skewed) this.mark(SKEWED);
    let { key } = record;
    if (target === this.output) {
      if (this.outputKey) key = this.outputKey.read(body);
      targetPartition = key === null ? partition % target.partitions : partitionFor(key, target.partitions);
    }
    if (value.length + (key?.length ?? 0) + this.headers.length > RECORD_BYTES_MAX - 32) {
      this.reject(record, TOO_LARGE, nowMs);
      return true;
    }
    target.add(targetPartition, timeMs, key, setSchemaId(value, schemaId), this.headers);
    if (target === this.output) counts.joined++;
    return true;
  }

  /** Appends the row or a null, and says whether the event goes on. */
  private look(stage: Stage, task: TableTask, key: Span, hash: number, timeMs: number): boolean {
    const version = task.store.find(key, hash, timeMs);
    if (task.isUnknown(timeMs)) this.mark(stage.labels.unknown);
    else if (timeMs < task.horizonMs) this.mark(stage.labels['before-history']);
    else if (timeMs < version.fromMs) return this.miss(stage, 'no-row');
    if (version.row.length === 0) return this.miss(stage, version.exists ? 'deleted' : 'no-row');
    this.value.span(version.row);
    return true;
  }

  private miss(stage: Stage, reason: MissReason): boolean {
    this.counts.misses[reason]++;
    this.headers.add(HEADER.miss, stage.labels[reason]);
    this.value.byte(NULL_BRANCH);
    return !stage.step.lookup.required;
  }

  private mark(label: Span): void {
    this.counts.marked++;
    this.headers.add(HEADER.mark, label);
  }

  private reject(record: RecordCursor, reason: string, nowMs: number): void {
    const { topic, partition } = record.source;
    const position = Span.of(`${topic}/${partition}/${record.offset}`);
    this.headers.startFrom(record.headers).add(HEADER.error, Span.of(reason)).add(HEADER.position, position);
    // The position still leads to a record that is itself too large to copy.
    const value = record.raw.length > RECORD_BYTES_MAX - 2 ** 16 ? null : record.value;
    this.deadLetters.add(0, nowMs, record.key, value, this.headers);
    this.counts.deadLetters++;
    this.deadLetterNotice ??= `the record at ${record.place()} went to ${this.deadLetters.topic}: ${reason}`;
  }
}

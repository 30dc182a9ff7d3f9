// The hot loop. An Avro record is its fields end to end, so the joined record is the event's bytes and then each row's.
// Nothing here awaits, reads a clock, or makes an object for a record.
import { ByteWriter, Span } from '../../base/bytes.ts';
import type { MissReason, StageCounts } from '../../coordination/cuts.ts';
import { murmur2, partitionFor, partitionOfHash } from '../../log/partitioner.ts';
import { isTooLarge, RecordBatchBuilder } from '../../log/record-batch-builder.ts';
import type { RecordCursor } from '../../log/record-cursor.ts';
import type { EventClock } from '../../runtime/event-clock.ts';
import { EventReader, STREAM } from '../../runtime/event-reader.ts';
import type { Handler, Pause } from '../../runtime/input.ts';
import { Lookup } from '../../runtime/lookups/lookup.ts';
import type { TableTask } from '../../runtime/lookups/table-task.ts';
import { bodyOf, FRAME_BYTES, setSchemaId, startFrame } from '../../schema/frame.ts';
import { Incomputable } from '../../schema/incomputable.ts';
import { KeyReader } from '../../schema/keys/key-text.ts';
import { RecordLayout } from '../../schema/layout.ts';
import { type Registry, Unreadable } from '../../schema/registry.ts';
import { type ColumnWriter, columnWriter } from '../../sql/columns.ts';
import { compile } from '../../sql/compile.ts';
import { asCondition } from '../../sql/logic.ts';
import type { Compiled } from '../../sql/values.ts';
import type { JoinPlan } from '../plan.ts';

type Fate = 'joined' | 'dropped' | 'filtered' | 'forwarded' | 'must-wait' | Unreadable;

const TOO_LARGE = new Unreadable('it would be too large for the log once joined');

export interface JoinerParts {
  readonly plan: JoinPlan;
  readonly registry: Registry;
  readonly outputSchemaId: number;
  readonly deadLetterTopic: string;
  /** By step. The tables are by partition, and only those of the worker's own tasks. */
  readonly hopSchemaIds: readonly (number | undefined)[];
  readonly tables: readonly (readonly (TableTask | undefined)[])[];
  readonly clock?: EventClock;
}

interface Stage {
  readonly lookup: Lookup;
  readonly isRequired: boolean;
  readonly key: KeyReader;
  readonly tables: readonly (TableTask | undefined)[];
  readonly partitions: number;
  readonly fieldCount: number;
  /** Only the first lookup on a key has one: those that follow find their rows in the same place. */
  readonly hop: RecordBatchBuilder | undefined;
}

export class Joiner implements Handler {
  readonly outboxes: readonly RecordBatchBuilder[];
  awaited: TableTask | undefined;
  /** The first dead letter since this was last cleared, for the log. */
  deadLetterNotice: string | undefined;

  private readonly eventReader: EventReader;
  private readonly stages: readonly Stage[];
  private readonly filters: readonly (readonly Compiled[])[];
  private readonly columns: readonly ColumnWriter[] | undefined;
  private readonly outputLayout: RecordLayout;
  private readonly outputKey: KeyReader | undefined;
  private readonly output: RecordBatchBuilder;
  private readonly deadLetters: RecordBatchBuilder;
  private readonly selected = new ByteWriter(1024);
  private readonly selectedBody = new Span();
  private readonly startMs: number;
  /** What the lookups have said of the present record. It counts only once the record has not had to wait. */
  private readonly misses: MissReason[] = [];
  private missCount = 0;
  private markCount = 0;

  constructor(
    private readonly parts: JoinerParts,
    readonly counts: StageCounts,
  ) {
    const { plan, registry, hopSchemaIds, tables } = parts;
    const { join } = plan;
    this.eventReader = new EventReader(plan, registry, hopSchemaIds, parts.clock);
    const { layout } = this.eventReader;
    this.stages = plan.steps.map(({ lookup, key, input, hop, partitions = 1 }, number) => ({
      lookup: new Lookup(join, lookup),
      isRequired: lookup.required,
      key: new KeyReader(layout, key),
      tables: tables[number]!,
      partitions,
      fieldCount: input.type.fields.length,
      hop: hop && new RecordBatchBuilder(hop.topic, hop.partitions),
    }));
    this.filters = plan.filters.map((parts) => parts.map((part) => asCondition('WHERE', compile(part, layout))));
    this.columns = plan.columns?.map((column) => columnWriter(column, layout));
    this.outputLayout = this.columns ? new RecordLayout(plan.output.type) : layout;
    this.outputKey = plan.key && new KeyReader(this.outputLayout, plan.key);
    this.output = new RecordBatchBuilder(join.topic, join.partitions);
    this.deadLetters = new RecordBatchBuilder(parts.deadLetterTopic, 1);
    this.outboxes = [...this.stages.flatMap(({ hop }) => hop ?? []), this.output, this.deadLetters];
    this.startMs = typeof join.start === 'number' ? join.start : 0;
  }

  loadSchema(record: RecordCursor): Promise<void> {
    return this.eventReader.loadSchema(record);
  }

  run(input: number, record: RecordCursor, nowMs: number): Pause {
    const { eventReader, counts } = this;
    const isKeyedForLookup = input === STREAM && this.parts.plan.steps[0]?.hop?.isRepartition === false;
    const store = isKeyedForLookup ? this.stages[0]!.tables[record.source.partition]?.store : undefined;
    for (let expected = 0; record.next(); expected--) {
      if (store && expected <= 0) expected = store.expect(record.hashKeysAhead());
      const first = eventReader.read(input, record, nowMs);
      if (first === 'needs-schema') {
        record.putBack();
        return first;
      }
      if (typeof first === 'number' && eventReader.timeMs < this.startMs) continue;
      const fate = typeof first === 'number' ? this.attempt(record, first, nowMs) : first;
      if (fate === 'must-wait') {
        record.putBack();
        return 'needs-cut';
      }
      if (fate instanceof Unreadable) {
        eventReader.reject(input, record, fate.reason, this.deadLetters);
        counts.deadLetters++;
        this.deadLetterNotice ??= `the record at ${record.place()} went to ${this.deadLetters.topic}: ${fate.reason}`;
        continue;
      }
      if (fate === 'joined') counts.joined++;
      else if (fate !== 'forwarded') counts[fate]++;
      counts.marked += this.markCount;
      for (let at = 0; at < this.missCount; at++) counts.misses[this.misses[at]!]++;
    }
    return 'done';
  }

  private attempt(record: RecordCursor, first: number, nowMs: number): Fate {
    this.missCount = 0;
    this.markCount = this.eventReader.isSkewed ? 1 : 0;
    try {
      return this.handle(record, first, nowMs);
    } catch (error) {
      if (error instanceof Incomputable) return new Unreadable(`its SQL cannot be computed: ${error.message}`);
      throw error;
    }
  }

  /** Takes the record through as many steps as this worker's tables allow. */
  private handle(record: RecordCursor, first: number, nowMs: number): Fate {
    const { stages } = this;
    const { value, body, layout, headers, timeMs } = this.eventReader;
    for (let number = first; number < stages.length; number++) {
      if (!this.passes(number)) return 'filtered';
      const stage = stages[number]!;
      const key = stage.key.read(body);
      let outcome: ReturnType<Lookup['decide']> = 'null-key';
      if (key !== null) {
        const hash = murmur2(key);
        const home = partitionOfHash(hash, stage.partitions);
        const table = stage.tables[home];
        if (!table)
          return this.send(
            stage.hop!,
            home,
            record.key,
            setSchemaId(value, this.parts.hopSchemaIds[number]!),
            'forwarded',
          );
        outcome = stage.lookup.decide(table, key, hash, timeMs, nowMs);
        if (outcome === 'must-wait') {
          this.awaited = table;
          return outcome;
        }
        if (stage.lookup.mark) this.markCount++;
      }
      stage.lookup.write(outcome, value, headers);
      if (outcome !== 'found') {
        this.misses[this.missCount++] = outcome;
        if (stage.isRequired) return 'dropped';
      }
      layout.starts[stage.fieldCount + 1] = value.length - FRAME_BYTES;
      bodyOf(value, body);
    }
    return this.passes(stages.length) ? this.emit(record) : 'filtered';
  }

  private passes(afterSteps: number): boolean {
    const filters = this.filters[afterSteps]!;
    for (let at = 0; at < filters.length; at++) if (filters[at]!.evaluate(this.eventReader.body) !== true) return false;
    return true;
  }

  private emit(record: RecordCursor): Fate {
    const { columns, outputKey, output } = this;
    let { value, body } = this.eventReader;
    if (columns) {
      value = startFrame(this.selected, 0);
      for (const column of columns) column.write(body, value);
      body = bodyOf(value, this.selectedBody);
      if (outputKey) this.outputLayout.locate(body);
    }
    const key = outputKey ? outputKey.read(body) : record.key;
    const partition = key === null ? record.source.partition % output.partitions : partitionFor(key, output.partitions);
    return this.send(output, partition, key, setSchemaId(value, this.parts.outputSchemaId), 'joined');
  }

  private send(to: RecordBatchBuilder, partition: number, key: Span | null, value: Span, fate: Fate): Fate {
    const { headers, timeMs } = this.eventReader;
    if (isTooLarge(key, value, headers)) return TOO_LARGE;
    to.add(partition, timeMs, key, value, headers);
    return fate;
  }
}

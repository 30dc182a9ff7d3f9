// The tasks of one worker in a join of tables. It passes each table's record, and each mail (a record from another
// task), to its task. A task is both the home of its base rows, whose output it writes, and the holder of the rows that
// some looked-up values find. It also runs the tasks' chores, which are stored background tasks, such as rewriting a
// value's askers: the base rows that look it up.

import { ByteWriter, Span } from '../../base/bytes.ts';
import type { AnyTable } from '../../config/config.ts';
import type { StageCounts } from '../../coordination/cuts.ts';
import type { RecordCursor } from '../../log/record-cursor.ts';
import type { Pause, RecordHandler } from '../../runtime/input.ts';
import { ONLY_THE_CONNECTOR } from '../../runtime/lookups/row-loader.ts';
import { unreadableRow } from '../../runtime/lookups/unreadable-row.ts';
import { bodyOf, schemaIdOf } from '../../schema/frame.ts';
import { Incomputable } from '../../schema/incomputable.ts';
import type { Bytes } from '../../schema/keys/byte-string.ts';
import { KeyReader } from '../../schema/keys/key-text.ts';
import { RecordLayout } from '../../schema/layout.ts';
import { type Projection, projection } from '../../schema/projection.ts';
import { BySchema, MALFORMED, type Registry, Unreadable } from '../../schema/registry.ts';
import { Schema } from '../../schema/schema.ts';
import type { TaskState } from '../../store/task-state.ts';
import { Chores } from './chores.ts';
import { Composer } from './composer.ts';
import { Holder, type Place } from './holder.ts';
import { Home, type Output } from './home.ts';
import { KEY, lookupIn, MAIL, type Post } from './keys.ts';
import { sortKeyWriter } from './sort-key.ts';
import { type TablePlan, type TableStep, tablesRead } from './table-plan.ts';

/** The other inputs are numbered as `tablesRead` lists them. */
export const MAIL_INPUT = -1;

export interface Outside extends Output, Pick<Post, 'taskOf'> {
  /** How many tasks have base rows. */
  readonly homes: number;
  mail(to: number, key: Bytes, value: Bytes | undefined, timeMs: number): void;
}

export interface TableJoinerParts {
  readonly plan: TablePlan;
  readonly schemaId: number;
  readonly registryOf: (table: AnyTable) => Registry;
  readonly counts: StageCounts;
  readonly outside: Outside;
  /** By task. */
  readonly states: ReadonlyMap<number, TaskState>;
  /** No chore in them has an earlier time. */
  readonly pendingMs: number;
}

interface Task {
  readonly chores: Chores;
  readonly home: Home;
  readonly holder: Holder;
}

/** One role of a table in the join: the base table, or the table of one lookup. A table may have several. */
interface Use {
  readonly projections: BySchema<Projection>;
  take(task: Task, key: Bytes, row: Span | undefined, timeMs: number): void;
}

export class TableJoiner implements RecordHandler {
  private readonly tasks = new Map<number, Task>();
  private readonly uses: readonly (readonly Use[])[];
  private readonly row = new ByteWriter();
  private readonly body = new Span();
  private lacking: readonly Use[] = [];
  private turn = 0;

  constructor(private readonly parts: TableJoinerParts) {
    const { plan, outside, states } = parts;
    const composer = new Composer(plan, parts.schemaId, parts.counts);
    // Only a task's mail to itself skips the log. Other mail could overtake what was sent before a rebalance.
    const send: Post['send'] = (from, to, key, value, timeMs) =>
      from === to ? this.deliver(to, key, value, timeMs) : outside.mail(to, key, value, timeMs);
    const post = { ...outside, send };
    for (const [number, state] of states) {
      const chores = new Chores(state, parts.pendingMs);
      const home = new Home(number, plan, state, chores, composer, post);
      this.tasks.set(number, { chores, home, holder: new Holder(number, plan, state, chores, home, post) });
    }
    this.uses = tablesRead(plan.stage).map((table) => [
      ...plan.lookups.flatMap((step, number) => (step.lookup.table === table ? this.lookupUse(step, number) : [])),
      ...(table === plan.stage.input
        ? [this.use(table, plan.event, ({ home }, key, row, timeMs) => home.change(key, row?.text('latin1'), timeMs))]
        : []),
    ]);
  }

  get pendingMs(): number {
    return Math.min(...[...this.tasks.values()].map(({ chores }) => chores.pendingMs));
  }

  /** Call it right after the states have been saved. */
  async doChores(): Promise<void> {
    const { isFull } = this.parts.outside;
    const tasks = [...this.tasks.values()];
    for (let left = tasks.length; left > 0 && !isFull(); left--) {
      const { chores, home, holder } = tasks[this.turn++ % tasks.length]!;
      await chores.takeTurn(
        (name, after, timeMs) =>
          name[0] === KEY.member ? holder.gather(name, timeMs) : home.refreshAskers(name, after, timeMs),
        isFull,
      );
    }
  }

  run(input: number, record: RecordCursor): Pause {
    const { outside } = this.parts;
    const number = record.source.partition;
    while (record.next()) {
      const pause = outside.isFull()
        ? 'needs-commit'
        : input === MAIL_INPUT
          ? undefined
          : this.takeRow(this.uses[input]!, this.tasks.get(number)!, record);
      if (pause) {
        record.putBack();
        return pause;
      }
      if (input === MAIL_INPUT)
        this.deliver(number, record.key!.text('latin1'), record.value?.text('latin1'), record.timeMs);
    }
    return 'done';
  }

  async loadSchema(record: RecordCursor): Promise<void> {
    for (const { projections } of this.lacking) await projections.load(schemaIdOf(record.value));
  }

  private takeRow(uses: readonly Use[], task: Task, record: RecordCursor): 'needs-schema' | undefined {
    const { key, value, timeMs } = record;
    if (!key) throw unreadableRow(record, 'it has no key', ONLY_THE_CONNECTOR);
    const schemaId = schemaIdOf(value);
    this.lacking = uses;
    if (value && uses.some(({ projections }) => !projections.get(schemaId))) return 'needs-schema';
    const keyText = key.text('latin1');
    for (const { projections, take } of uses) {
      const project = value && projections.get(schemaId);
      if (project instanceof Unreadable) throw unreadableRow(record, project.reason, ONLY_THE_CONNECTOR);
      if (project && !project(bodyOf(value, this.body), this.row.clear()))
        throw unreadableRow(record, MALFORMED.reason, ONLY_THE_CONNECTOR);
      take(task, keyText, value ? this.row : undefined, timeMs);
    }
    return undefined;
  }

  private deliver(to: number, key: Bytes, content: Bytes | undefined, timeMs: number): void {
    const { home, holder } = this.tasks.get(to)!;
    const lookup = lookupIn(key);
    const rest = key.slice(2);
    if (key[0] === MAIL.answer) home.takeAnswer(lookup, rest, content!, timeMs);
    else if (key[0] === MAIL.member) holder.takeMember(lookup, rest, content, timeMs);
    else holder.setFollowing(lookup, rest, content!, key[0] === MAIL.follow, timeMs);
  }

  private use(table: AnyTable, wanted: Schema, take: Use['take']): Use {
    return { projections: new BySchema(this.parts.registryOf(table), (writer) => projection(writer, wanted)), take };
  }

  private lookupUse({ lookup, row: taken, shape, order, matched, keyColumns, needs }: TableStep, number: number): Use {
    if (!lookup.by)
      return this.use(lookup.table, taken, ({ holder }, key, row, timeMs) =>
        holder.change(number, key, row?.text('latin1'), timeMs),
      );
    const isRead = (name: string): boolean =>
      name in needs ||
      taken.type.fields.some((field) => field.name === name) ||
      matched.some(({ field }) => field.startsWith(`${name}.`));
    const read = Schema.of({
      ...shape.schema.type,
      fields: shape.schema.type.fields.filter(({ name }) => isRead(name)),
    });
    const layout = new RecordLayout(read.type);
    const project = projection(read, taken);
    const projected = new ByteWriter();
    const values = new KeyReader(
      layout,
      keyColumns.map((column) => column.source),
    );
    const sortKeyOf = sortKeyWriter(order, layout, this.parts.plan.keys);
    const placeOf = (key: Bytes, row: Span, timeMs: number): Place | 'rejected' | undefined => {
      const value = layout.locate(row) && project(row, projected) ? values.read(row)?.text('latin1') : undefined;
      try {
        return value === undefined ? undefined : { value, sortKey: sortKeyOf(row) };
      } catch (error) {
        if (!(error instanceof Incomputable)) throw error;
        this.parts.outside.reject(
          key,
          `the orderBy of ${lookup.name} cannot be computed for this row of ${lookup.table.name}: ${error.message}`,
          timeMs,
        );
        return 'rejected';
      }
    };
    return this.use(lookup.table, read, ({ holder }, key, row, timeMs) => {
      projected.clear();
      const place = row && placeOf(key, row, timeMs);
      const isCorrected = holder.regroup(number, key, place, projected.text('latin1'), timeMs);
      if (isCorrected) this.parts.outside.clear(key, timeMs, lookup.name);
    });
  }
}

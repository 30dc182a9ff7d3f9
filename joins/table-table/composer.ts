// Makes one output row from a base row and what its lookups find.
import { ByteWriter, Span } from '../../base/bytes.ts';
import type { StageCounts } from '../../coordination/cuts.ts';
import { HEADER, HeaderWriter, NO_HEADERS } from '../../log/headers.ts';
import { RECORD_BYTES_MAX } from '../../log/record-batch-builder.ts';
import { bodyOf, FRAME_BYTES, setSchemaId, startFrame } from '../../schema/frame.ts';
import { Incomputable } from '../../schema/incomputable.ts';
import type { Bytes } from '../../schema/keys/byte-string.ts';
import { KeyReader } from '../../schema/keys/key-text.ts';
import { RecordLayout } from '../../schema/layout.ts';
import { Unreadable } from '../../schema/registry.ts';
import { type ColumnWriter, columnWriter, NULL_BRANCH } from '../../sql/columns.ts';
import { compile } from '../../sql/compile.ts';
import { asCondition } from '../../sql/logic.ts';
import type { Compiled } from '../../sql/values.ts';
import { NOTHING, TRUNCATED } from './keys.ts';
import type { TablePlan } from './table-plan.ts';

export const TOO_LARGE = '!';

/** Gives what a lookup finds for a value, or undefined while that is not known. */
export type Find = (lookup: number, value: Bytes | undefined) => Bytes | undefined;

export class Composer {
  /** The headers of the row that `compose` gave last. */
  readonly headers = new HeaderWriter();
  private readonly layout: RecordLayout;
  private readonly keys: readonly KeyReader[];
  private readonly filters: readonly (readonly Compiled[])[];
  private readonly columns: readonly ColumnWriter[] | undefined;
  private readonly labels: readonly Readonly<Record<'no-row' | 'null-key' | 'truncated', Span>>[];
  private readonly joined = new ByteWriter(1024);
  private readonly selected = new ByteWriter(1024);
  private readonly body = new Span();

  constructor(
    private readonly plan: TablePlan,
    private readonly schemaId: number,
    private readonly counts: StageCounts,
  ) {
    const layout = new RecordLayout(plan.record);
    this.layout = layout;
    this.keys = plan.lookups.map(({ key }) => new KeyReader(layout, key));
    this.filters = plan.filters.map((parts) => parts.map((part) => asCondition('WHERE', compile(part, layout))));
    this.columns = plan.columns?.map((column) => columnWriter(column, layout));
    this.labels = plan.lookups.map(({ lookup: { name } }) => ({
      'no-row': Span.of(`${name}:no-row`),
      'null-key': Span.of(`${name}:null-key`),
      truncated: Span.of(`${name}:truncated`),
    }));
  }

  /** The framed row is good until the next call. */
  compose(base: Bytes, find: Find): Span | 'left-out' | 'waiting' | Unreadable {
    try {
      const row = this.join(base, find);
      const isTooLarge = row instanceof Span && row.length > RECORD_BYTES_MAX - 2 ** 16;
      return isTooLarge ? new Unreadable('it would be too large for the log once joined') : row;
    } catch (error) {
      if (error instanceof Incomputable) return new Unreadable(`its SQL cannot be computed: ${error.message}`);
      throw error;
    }
  }

  private join(base: Bytes, find: Find): ReturnType<Composer['compose']> {
    const { layout, joined, body, counts } = this;
    const { lookups, event } = this.plan;
    const headers = this.headers.startFrom(NO_HEADERS);
    layout.locate(bodyOf(startFrame(joined, 0).latin1(base), body), event.type.fields.length);
    for (const [number, { lookup }] of lookups.entries()) {
      if (!this.passes(number)) return 'left-out';
      const value = this.keys[number]!.read(body)?.text('latin1');
      const found = find(number, value);
      if (found === undefined) return 'waiting';
      if (found === TOO_LARGE) return new Unreadable(`the rows of its lookup ${lookup.name} are too large for the log`);
      if (found === NOTHING) {
        const miss = value === undefined ? 'null-key' : 'no-row';
        counts.misses[miss]++;
        if (lookup.required) counts.dropped++;
        if (lookup.required) return 'left-out';
        if (!lookup.many) headers.add(HEADER.miss, this.labels[number]![miss]);
        // The byte of a null is also that of an empty array, which a lookup with `many` gives.
        joined.byte(NULL_BRANCH);
      } else joined.latin1(found.slice(1));
      if (found[0] === TRUNCATED) {
        headers.add(HEADER.mark, this.labels[number]!.truncated);
        counts.marked++;
      }
      layout.starts[event.type.fields.length + number + 1] = joined.length - FRAME_BYTES;
      bodyOf(joined, body);
    }
    if (!this.passes(lookups.length)) return 'left-out';
    if (!this.columns) return setSchemaId(joined, this.schemaId);
    const out = startFrame(this.selected, this.schemaId);
    for (const column of this.columns) column.write(body, out);
    return out;
  }

  private passes(afterSteps: number): boolean {
    const passes = this.filters[afterSteps]!.every((filter) => filter.evaluate(this.body) === true);
    if (!passes) this.counts.filtered++;
    return passes;
  }
}

// Reads an aggregate's rows, and compares them in all that does not depend on the order of their events.

import type { AggregatePlan } from '../../../aggregates/plan.ts';
import type { Span } from '../../../base/bytes.ts';
import { FOREVER_MS } from '../../../base/time.ts';
import { GroupKey } from '../../../schema/keys/group-key.ts';
import { RecordLayout } from '../../../schema/layout.ts';
import { type JsonObject, jsonWriter } from '../../../schema/to-json.ts';
import { formatType } from '../../../schema/types.ts';
import type { Value } from '../../../sql/values.ts';

const EXACT = ['count', 'sum', 'avg', 'min', 'max'];
/** Doubles that are added in another order give a sum that differs by less than this share of their sizes. */
const ROUNDING = 1e-6;

export interface AggregateRow {
  /** It is undefined for a record that is no row of this aggregate. */
  readonly group: string | undefined;
  readonly startMs: number;
  readonly endMs: number;
  readonly fields: JsonObject;
}

export class AggregateRows {
  private readonly layout: RecordLayout;
  private readonly groupKey: GroupKey;
  private readonly toJson: ReturnType<typeof jsonWriter>;
  /** For each measure, the greatest size of the doubles that it has taken. */
  private readonly greatest: number[];

  constructor(private readonly plan: AggregatePlan) {
    const { output, group, stage } = plan;
    this.layout = new RecordLayout(output.type);
    // A row begins with the fields of its group.
    this.groupKey = new GroupKey(this.layout, group!.key);
    this.toJson = jsonWriter(output.type);
    this.greatest = stage.measures.map(() => 0);
  }

  read(body: Span): AggregateRow {
    if (!this.layout.locate(body)) return { group: undefined, startMs: Infinity, endMs: FOREVER_MS, fields: {} };
    const group = this.groupKey.read(body);
    const fields = this.toJson(this.plan.output.decode(body)) as JsonObject;
    if (!this.plan.stage.window) return { group, startMs: 0, endMs: FOREVER_MS, fields };
    return {
      group,
      startMs: Date.parse(String(fields.windowStart)),
      endMs: Date.parse(String(fields.windowEnd)),
      fields,
    };
  }

  noteOperands(values: readonly Value[]): void {
    for (const [at, value] of values.entries())
      if (typeof value === 'number' && Number.isFinite(value))
        this.greatest[at] = Math.max(this.greatest[at]!, Math.abs(value));
  }

  areSame(wanted: AggregateRow, held: AggregateRow): boolean {
    const { stage, output } = this.plan;
    if (wanted.group !== held.group || !Object.is(wanted.endMs, held.endMs)) return false;
    const fields = output.type.fields.slice(output.type.fields.length - stage.measures.length);
    return fields.every(({ name, type }, at) => {
      const { call } = stage.measures[at]!;
      const [first, second] = [wanted.fields[name], held.fields[name]];
      if (!EXACT.includes(call.name) || JSON.stringify(first) === JSON.stringify(second)) return true;
      const isRounded = ['sum', 'avg'].includes(call.name) && /"(double|float)"/.test(formatType(type));
      if (!isRounded || typeof first !== 'number' || typeof second !== 'number') return false;
      return Math.abs(first - second) <= ROUNDING * (Math.abs(first) + this.greatest[at]!);
    });
  }
}

// A join of tables keeps the schemas that it began with. Some of what the present schemas say must still reach it.

import type { AnyTable } from '../../config/config.ts';
import { mayLackTypes } from '../../runtime/typed-since.ts';
import { Schema } from '../../schema/schema.ts';
import { PLAIN_TEXT, postgresTypeOf, typeChange } from '../../schema/type-changes.ts';
import { type AvroType, formatType, type RecordType } from '../../schema/types.ts';

type Choose = (kept: AvroType, present: AvroType) => AvroType['postgres'];

/** Keeps the encoding of `kept`, and chooses a Postgres type wherever `present` has the same encoding. */
function merge(kept: AvroType, present: AvroType | undefined, choose: Choose): AvroType {
  if (kept.type === 'record' && present?.type === 'record') {
    const fields = kept.fields.map((field) => {
      const other = present.fields.find(({ name }) => name === field.name);
      return { ...field, type: merge(field.type, other?.type, choose) };
    });
    return { ...kept, fields };
  }
  if (kept.type === 'union' && present?.type === 'union')
    return { ...kept, branches: kept.branches.map((branch, at) => merge(branch, present.branches[at], choose)) };
  if (kept.type === 'array' && present?.type === 'array')
    return { ...kept, items: merge(kept.items, present.items, choose), postgres: choose(kept, present) };
  return present && formatType(kept) === formatType(present) ? { ...kept, postgres: choose(kept, present) } : kept;
}

function merged(kept: Schema, present: Schema, choose: Choose): Schema {
  return Schema.of(merge(kept.type, present.type, choose) as RecordType);
}

/** Readers of the output need the types, even of a version that computes without them. */
export function withPresentTypes(kept: Schema, present: Schema): Schema {
  return merged(kept, present, (was, is) => is.postgres ?? was.postgres);
}

/** A row with a label that was added later could otherwise not be compared. */
export function withPresentLabels(kept: Schema, present: Schema): Schema {
  const hasLabels = ({ postgres }: AvroType): boolean => (postgres?.element ?? postgres)?.labels !== undefined;
  return merged(kept, present, (was, is) => (hasLabels(was) && hasLabels(is) ? is.postgres : was.postgres));
}

/** Describes the first of these columns whose type has changed. The join follows a change of labels, as rows bring it. */
export function retypedColumn(
  table: AnyTable,
  kept: RecordType,
  present: RecordType,
  columns: readonly string[],
): string | undefined {
  const unmarked = table.origin === 'captured' && !mayLackTypes(kept) ? PLAIN_TEXT : undefined;
  for (const { name, type } of present.fields.filter((field) => columns.includes(field.name))) {
    const was = kept.fields.find((field) => field.name === name);
    const change = was && typeChange(postgresTypeOf(was.type, unmarked), postgresTypeOf(type, PLAIN_TEXT));
    if (change && change.kind !== 'labels') return `column ${name} of ${table.name} ${change.text}`;
  }
  return undefined;
}

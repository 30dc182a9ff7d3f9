// A topic has records from before its schema gained Postgres's types, and from after. A generation's `where` must mean
// the same for all of them, so it goes by the types that its definition records, and by none if it records none.
import type { PostgresType } from '../../schema/postgres-type.ts';
import { type AvroType, type RecordType, withoutNull } from '../../schema/types.ts';
import { findPath } from '../../sql/paths.ts';
import { type Expression, fieldsIn } from '../../sql/tree.ts';
import { arrayIn } from './field-paths.ts';

/** The keys are the paths of fields. */
export type WhereTypes = Readonly<Record<string, PostgresType>>;

/** Gives the type of a field that the first release took for text, or could not compute with. */
function capturedType(type: AvroType): PostgresType | undefined {
  return type.type === 'string' ? type.postgres : arrayIn(type)?.postgres;
}

export function whereTypesOf(record: RecordType, where: Expression): WhereTypes | undefined {
  const entries = fieldsIn(where).flatMap((path) => {
    const { names, type } = findPath(record, path, '').field;
    const postgres = capturedType(type);
    return postgres && postgres.name !== 'text' ? [[names.join('.'), postgres] as const] : [];
  });
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

const labelCount = (type: PostgresType): number => (type.element ?? type).labels?.length ?? 0;

/** A writer's own type is used if it is another type, or an enum that has gained labels. */
function chosen(recorded: PostgresType | undefined, written: PostgresType | undefined): PostgresType | undefined {
  if (!recorded || !written) return recorded;
  return written.name !== recorded.name || labelCount(written) > labelCount(recorded) ? written : recorded;
}

function withType(type: AvroType, postgres: PostgresType | undefined): AvroType {
  if (type.type === 'union') return { ...type, branches: type.branches.map((branch) => withType(branch, postgres)) };
  if (type.type === 'array') return { ...type, postgres, items: withType(type.items, postgres?.element) };
  return type.type === 'string' ? { ...type, postgres } : type;
}

/** Gives the record with the same encoding, and with the types that a `where` goes by. */
export function withWhereTypes(record: RecordType, types: WhereTypes = {}, prefix = ''): RecordType {
  const retyped = (type: AvroType, path: string): AvroType => {
    if (type.type === 'record') return withWhereTypes(type, types, `${path}.`);
    if (type.type === 'union' && withoutNull(type).type === 'record')
      return { ...type, branches: type.branches.map((branch) => retyped(branch, path)) };
    const recorded = Object.hasOwn(types, path) ? types[path] : undefined;
    return withType(type, chosen(recorded, capturedType(withoutNull(type))));
  };
  return {
    ...record,
    fields: record.fields.map((field) => ({ ...field, type: retyped(field.type, prefix + field.name) })),
  };
}

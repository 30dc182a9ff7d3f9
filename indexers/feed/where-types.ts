// A topic has records from before its schema gained Postgres's types, and from after. A generation's `where` must mean
// the same for all of them, so it goes by the types that its definition records, and by none if it records none.

import type { PostgresType } from '../../schema/postgres-type.ts';
import { withColumnTypes } from '../../schema/type-changes.ts';
import type { AvroType, RecordType } from '../../schema/types.ts';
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

/** Gives the record with the same encoding, and with the types that a `where` goes by. */
export function withWhereTypes(record: RecordType, types: WhereTypes = {}, hasLostLiteral = false): RecordType {
  return withColumnTypes(record, types, hasLostLiteral ? (recorded) => recorded : chosen);
}

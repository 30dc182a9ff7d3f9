// A column's Postgres type can change while its encoding stays, as from `numeric` to `text`. This file says when that
// changes what its values mean.

import type { PostgresType } from './postgres-type.ts';
import { type AvroType, type RecordType, withoutNull } from './types.ts';

/** The keys are the paths of fields. */
export type ColumnTypes = Readonly<Record<string, PostgresType>>;

export interface TypeChange {
  readonly kind: 'type' | 'size' | 'collation' | 'labels';
  /** It completes a sentence that begins with the column's name. */
  readonly text: string;
}

export const PLAIN_TEXT: PostgresType = { name: 'text' };

/** Gives the type of a string or an array, which is `unmarked` for a string that names none. */
export function postgresTypeOf(field: AvroType, unmarked?: PostgresType): PostgresType | undefined {
  const type = withoutNull(field);
  if (type.type === 'string') return type.postgres ?? (type.logicalType ? undefined : unmarked);
  return (type.type === 'union' ? type.branches : [type]).find((branch) => branch.type === 'array')?.postgres;
}

/** An enum may be renamed, and a `varchar` of any length compares as `text` does. */
function familyOf({ name, kind }: PostgresType): string {
  if (kind === 'enum' || kind === 'array') return kind;
  return name === 'varchar' ? 'text' : name;
}

function nameOf({ name, precision, scale, length }: PostgresType): string {
  const sizes = [precision, scale, length].filter((size) => size !== undefined);
  return `${name === 'bpchar' ? 'char' : name}${sizes.length > 0 ? `(${sizes.join(', ')})` : ''}`;
}

function collationOf({ collation }: PostgresType): string {
  return !collation || (collation.ordersByCodePoint && collation.isDeterministic) ? 'C' : collation.name;
}

function labelChange(was: readonly string[], is: readonly string[]): TypeChange | undefined {
  const places = new Map(is.map((label, place) => [label, place]));
  const lost = was.find((label) => !places.has(label));
  if (lost !== undefined) return { kind: 'labels', text: `has lost the label '${lost}'` };
  const isInOrder = was.every((label, at) => at === 0 || places.get(was[at - 1]!)! < places.get(label)!);
  return isInOrder ? undefined : { kind: 'labels', text: 'has its labels in another order' };
}

/** Gives undefined if values of both types compare and are spelled alike, as they are after a label is added. */
export function typeChange(was: PostgresType | undefined, is: PostgresType | undefined): TypeChange | undefined {
  if (!was || !is) return undefined;
  const text = `has changed from ${nameOf(was)} to ${nameOf(is)}`;
  if (familyOf(was) !== familyOf(is)) return { kind: 'type', text };
  if (was.scale !== is.scale || (was.length !== is.length && familyOf(was) !== 'text')) return { kind: 'size', text };
  if (collationOf(was) !== collationOf(is))
    return { kind: 'collation', text: `has changed from the collation ${collationOf(was)} to ${collationOf(is)}` };
  return was.labels && is.labels ? labelChange(was.labels, is.labels) : typeChange(was.element, is.element);
}

function withType(type: AvroType, postgres: PostgresType | undefined): AvroType {
  if (type.type === 'union') return { ...type, branches: type.branches.map((branch) => withType(branch, postgres)) };
  if (type.type === 'array') return { ...type, postgres, items: withType(type.items, postgres?.element) };
  return type.type === 'string' ? { ...type, postgres } : type;
}

/** Gives the record with the same encoding, and with the type that `choose` gives for each field. */
export function withColumnTypes(
  record: RecordType,
  types: ColumnTypes,
  choose: (recorded: PostgresType | undefined, own: PostgresType | undefined) => PostgresType | undefined,
  prefix = '',
): RecordType {
  const retyped = (type: AvroType, path: string): AvroType => {
    if (type.type === 'record') return withColumnTypes(type, types, choose, `${path}.`);
    if (type.type === 'union' && withoutNull(type).type === 'record')
      return { ...type, branches: type.branches.map((branch) => retyped(branch, path)) };
    return withType(type, choose(Object.hasOwn(types, path) ? types[path] : undefined, postgresTypeOf(type)));
  };
  return {
    ...record,
    fields: record.fields.map((field) => ({ ...field, type: retyped(field.type, prefix + field.name) })),
  };
}

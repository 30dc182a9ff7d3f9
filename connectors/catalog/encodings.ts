// Chooses the Avro type and the encoder for a Postgres type.
import type { PostgresType } from '../../schema/postgres-type.ts';
import { type AvroType, withoutNull } from '../../schema/types.ts';
import { arrayOf } from './array-type.ts';
import { BUILT_IN_TYPES, type ColumnType, TEXT, textOf } from './column-types.ts';

/** The Avro types of these say all that there is to say, so their schemas need no attribute. */
const PLAIN_TYPES = new Set('bool bytea int4 int8 float8 date timestamp timestamptz uuid text'.split(' '));

/** `delimiter` separates the elements, if the type is an array. */
export function encodingOf(postgres: PostgresType, delimiter = ','): ColumnType {
  const { name, kind, element, collation } = postgres;
  if (kind === 'array') return arrayOf(postgres, withoutArrays(encodingOf(element!)), delimiter);
  if (kind) return textOf(postgres);
  const type = BUILT_IN_TYPES.get(name) ?? TEXT;
  return PLAIN_TYPES.has(name) && !collation ? type : { ...type, avro: { ...type.avro, postgres } };
}

/** An array within an array or a key stays text. */
export function withoutArrays(type: ColumnType): ColumnType {
  return type.avro.type === 'union' ? textOf(postgresTypeOf(type.avro)!) : type;
}

/** Gives the Postgres type that a captured field carries. */
export function postgresTypeOf(field: AvroType): PostgresType | undefined {
  const type = withoutNull(field);
  return type.type === 'union' ? type.branches.at(-1)!.postgres : type.postgres;
}

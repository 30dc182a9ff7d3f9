// The types that a test may give to columns, and the values that capture would deliver for them.

import { Span } from '../base/bytes.ts';
import { EvertError, hasCode } from '../base/errors.ts';
import { suggest } from '../base/nearest.ts';
import { encodingOf } from '../connectors/catalog/encodings.ts';
import { Incomputable } from '../schema/incomputable.ts';
import type { PostgresType } from '../schema/postgres-type.ts';
import { type AvroType, withoutNull } from '../schema/types.ts';
import { constant, withModifiers } from '../sql/casts.ts';
import { parseExpression } from '../sql/parse.ts';
import { typeForCast, typeOfPostgres } from '../sql/types/catalog.ts';

const COMMON_NAMES = 'integer bigint numeric text varchar char citext uuid boolean date timestamp timestamptz jsonb';

function postgresTypeNamed(text: string): PostgresType | undefined {
  const [, list] = /^enum\s*\((.*)\)$/is.exec(text) ?? [];
  if (list !== undefined) {
    const labels = list.split(',').map((label) => label.trim().replace(/^'(.*)'$/s, '$1'));
    return { name: 'enum', kind: 'enum', labels };
  }
  let cast: ReturnType<typeof parseExpression>;
  try {
    cast = parseExpression(`x::${text}`);
  } catch (error) {
    if (hasCode(error, 'BAD_SCHEMA')) return undefined;
    throw error;
  }
  if (cast.kind !== 'cast' || !typeForCast(cast.type)) return undefined;
  const { type: name, modifiers: [size, scale = 0] = [] } = cast;
  if (size === undefined) return typeForCast(name)!.postgres ?? { name };
  return name === 'numeric' ? { name, precision: size, scale } : { name, length: size };
}

/** Gives the Avro type that capture gives to a column. `place` names the column. */
export function columnType(text: string, place: string): AvroType {
  const postgres = postgresTypeNamed(text.trim());
  if (postgres) return encodingOf(postgres).avro;
  // In `{ price: numeric(5,2) }`, YAML ends the value at the comma.
  const isCut = text.includes('(') && !text.includes(')');
  const fix = isCut ? 'Put a type with a comma in quotes.' : suggest(text, COMMON_NAMES.split(' '));
  throw new EvertError('BAD_INPUT', `${place} has the unknown type "${text}"`, fix);
}

/** Gives the text that Postgres would print after an insert of the value, where the column is captured as text. */
export function asCaptured(type: AvroType, value: unknown, place: string): unknown {
  const { type: avro, postgres } = withoutNull(type);
  if (avro !== 'string' || !postgres || value === null || value === undefined) return value;
  const dataType = typeOfPostgres(postgres);
  if (!dataType.parse) return value;
  const refusal = new EvertError(
    'BAD_INPUT',
    `${place} has a value that is not a valid ${dataType.name}`,
    'Correct it.',
  );
  const text = typeof value === 'object' ? JSON.stringify(value) : String(value);
  const parsed = dataType.parse(text);
  if (parsed === undefined) throw refusal;
  const size = postgres.precision ?? postgres.length;
  if (size === undefined) return dataType.print(parsed);
  // A cast cuts a text that is too long, where an insert refuses it.
  if (postgres.length !== undefined && [...text.trimEnd()].length > size) throw refusal;
  try {
    const sized = withModifiers({ ...constant(dataType.sql, parsed), dataType }, [size, postgres.scale ?? 0]);
    return dataType.print(sized.evaluate(new Span()));
  } catch (error) {
    throw error instanceof Incomputable || error instanceof EvertError ? refusal : error;
  }
}

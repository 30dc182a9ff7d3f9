// How the values of one type are kept in an aggregate's state, compared, and written.

import type { ByteWriter } from '../base/bytes.ts';
import { canonicalText } from '../runtime/operators/canonical-text.ts';
import { Decimal } from '../schema/decimal.ts';
import type { AvroType } from '../schema/types.ts';
import { unsupported } from '../sql/tree.ts';
import { BASIC_TYPES } from '../sql/types/basic.ts';
import type { DataType, Order, SqlType } from '../sql/values.ts';
import type { Present } from './accumulator.ts';

export interface ValueForm {
  readonly avro: AvroType;
  /** Gives equal values, such as 1.5 and 1.50, the same text. */
  textOf(value: Present): string;
  /** Reads what `textOf` gives, and also what `savedText` does. */
  parse(text: string): Present;
  readonly compare: Order['compare'];
  write(value: Present, out: ByteWriter): void;
}

const PARSERS: Partial<Record<SqlType, ValueForm['parse']>> = {
  numeric: (text) =>
    /\d/.test(text)
      ? new Decimal(BigInt(text.replace('.', '')), text.split('.')[1]?.length)
      : Decimal.ofNonFinite(Number(text)),
  'double precision': Number,
  boolean: (text) => text === 'true',
  text: String,
  uuid: String,
  unknown: String,
  opaque: String,
  interval: (text) => (text.startsWith('P') ? (BASIC_TYPES.interval.parse!(text) as bigint) : BigInt(text)),
};

export const savedText = (value: Present): string => (Object.is(value, -0) ? '-0' : String(value));

/** The room that a text takes in a window's saved JSON. */
export const savedBytes = (text: string): number => Buffer.byteLength(JSON.stringify(text));

/** The state may hold a label that has since been renamed. It comes before all others, where the type's order fails. */
function comparerOfLabels(labels: readonly string[]): Order['compare'] {
  return (a, b) => labels.indexOf(a as string) - labels.indexOf(b as string);
}

export function valueForm(type: DataType): ValueForm {
  const { avro, write, name, sql, postgres } = type;
  if (name === BASIC_TYPES.opaque.name) throw unsupported(`an aggregate of ${name}`, 'Name a field within it.');
  if (!avro || !write) throw unsupported(`an aggregate of type ${name}`, 'Cast it to text.');
  // Only `last` takes a type with no order, and it compares nothing.
  const ordered = type.order ? type : BASIC_TYPES.text;
  const compare = postgres?.labels ? comparerOfLabels(postgres.labels) : ordered.order!.compare;
  return { avro, write, textOf: canonicalText(ordered), compare, parse: PARSERS[sql] ?? BigInt };
}

// How the values of one SQL type are kept in an aggregate's state, compared, and written.

import type { ByteWriter } from '../base/bytes.ts';
import { withoutLastZeros } from '../runtime/operators/decimal-text.ts';
import { Decimal } from '../schema/decimal.ts';
import type { AvroType } from '../schema/types.ts';
import { type Compare, comparerOf } from '../sql/compare.ts';
import { unsupported } from '../sql/tree.ts';
import { type SqlType, TO_AVRO } from '../sql/values.ts';
import type { Present } from './accumulator.ts';

export interface ValueForm {
  readonly avro: AvroType;
  /** Gives equal values, such as 1.5 and 1.50, the same text. */
  textOf(value: Present): string;
  /** Reads what `textOf` gives, and also `String(value)`. */
  parse(text: string): Present;
  readonly compare: Compare;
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
};

/** The room that a text takes in a window's saved JSON. */
export const savedBytes = (text: string): number => Buffer.byteLength(JSON.stringify(text));

export function valueForm(type: SqlType): ValueForm {
  const [avro, write] = TO_AVRO[type] ?? [];
  if (type === 'opaque') throw unsupported('an aggregate of a record, an array or bytes', 'Name a field within it.');
  if (!avro || !write) throw unsupported(`an aggregate of an ${type}`, 'Take extract(epoch from …) of it.');
  const textOf = type === 'numeric' ? (value: Present) => withoutLastZeros(String(value)) : String;
  return { avro, write, textOf, compare: comparerOf(type), parse: PARSERS[type] ?? BigInt };
}

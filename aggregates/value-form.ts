// How the values of one SQL type are kept in an aggregate's state, compared, and written.

import type { ByteWriter } from '../base/bytes.ts';
import { withoutLastZeros } from '../runtime/operators/decimal-text.ts';
import { Decimal } from '../schema/decimal.ts';
import { orderedBytes } from '../schema/keys/ordered-bytes.ts';
import type { AvroType } from '../schema/types.ts';
import { unsupported } from '../sql/tree.ts';
import { type SqlType, TO_AVRO } from '../sql/values.ts';
import type { Present } from './accumulator.ts';

export interface ValueForm {
  readonly avro: AvroType;
  /** The same for equal values, such as 1.5 and 1.50. */
  textOf(value: Present): string;
  /** Takes `String(value)` too. */
  parse(text: string): Present;
  compare(a: Present, b: Present): number;
  write(value: Present, out: ByteWriter): void;
}

const PARSERS: Partial<Record<SqlType, ValueForm['parse']>> = {
  numeric: (text) => new Decimal(BigInt(text.replace('.', '')), text.split('.')[1]?.length),
  'double precision': Number,
  boolean: (text) => text === 'true',
  text: String,
  uuid: String,
  unknown: String,
};

export const savedBytes = (text: string): number => Buffer.byteLength(JSON.stringify(text));

function compare(a: Present, b: Present): number {
  const [left, right] = typeof a === 'bigint' ? [a, b] : [orderedBytes(a), orderedBytes(b)];
  return left < right ? -1 : Number(left > right);
}

export function valueForm(type: SqlType): ValueForm {
  const [avro, write] = TO_AVRO[type] ?? [];
  if (!avro || !write)
    throw unsupported(
      `an aggregate of ${type === 'opaque' ? 'a record, an array or bytes' : `an ${type}`}`,
      type === 'opaque' ? 'Name a field within it.' : 'Take extract(epoch from …) of it.',
    );
  const textOf = type === 'numeric' ? (value: Present) => withoutLastZeros(String(value)) : String;
  return { avro, write, textOf, compare, parse: PARSERS[type] ?? BigInt };
}

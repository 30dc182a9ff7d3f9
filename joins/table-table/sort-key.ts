// Bytes that sort as ORDER BY does, so that LevelDB keeps a group's rows in their order.
import type { Span } from '../../base/bytes.ts';
import type { Decimal } from '../../schema/decimal.ts';
import type { RecordLayout } from '../../schema/layout.ts';
import { compile } from '../../sql/compile.ts';
import { type SortItem, unsupported } from '../../sql/tree.ts';
import type { Value } from '../../sql/values.ts';
import type { Bytes } from '../../store/task-state.ts';

const word = Buffer.alloc(8);

function inverted(bytes: Bytes): Bytes {
  return Buffer.from(Buffer.from(bytes, 'latin1').map((byte) => 255 - byte)).toString('latin1');
}

function ofInteger(value: bigint): Bytes {
  word.writeBigUInt64BE(BigInt.asUintN(64, value + 2n ** 63n));
  return word.toString('latin1');
}

/** NaN is above all else, and the two zeros are equal. */
function ofDouble(value: number): Bytes {
  word.writeDoubleBE(Math.abs(value));
  const size = word.readBigInt64BE() & (2n ** 63n - 1n);
  return ofInteger(value < 0 ? -size : size);
}

function ofDecimal({ unscaled, scale }: Decimal): Bytes {
  const digits = String(unscaled < 0n ? -unscaled : unscaled);
  const size = `${ofInteger(BigInt(digits.length - scale))}${digits.replace(/0+$/, '')}\0`;
  return unscaled === 0n ? '1' : unscaled < 0n ? `0${inverted(size)}` : `2${size}`;
}

/** No value's bytes are the start of another's. */
export function bytesOf(value: NonNullable<Value>): Bytes {
  if (typeof value === 'bigint') return ofInteger(value);
  if (typeof value === 'number') return ofDouble(value);
  return typeof value === 'object' ? ofDecimal(value) : `${Buffer.from(String(value)).toString('latin1')}\0`;
}

/** The function works on the body that the layout last located. */
export function sortKeyWriter(items: readonly SortItem[], layout: RecordLayout): (body: Span) => Bytes {
  const parts = items.map(({ expression, isDescending, hasNullsFirst }) => {
    const { type, evaluate } = compile(expression, layout);
    if (type === 'opaque') throw unsupported('ordering by a record, an array or bytes');
    return (body: Span): Bytes => {
      const value = evaluate(body);
      if (value === null) return hasNullsFirst ? '0' : '2';
      return `1${isDescending ? inverted(bytesOf(value)) : bytesOf(value)}`;
    };
  });
  return (body) => parts.map((part) => part(body)).join('');
}

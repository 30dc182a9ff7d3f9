// Encodes the text of a Postgres array as an Avro array.
import { ByteWriter } from '../../base/bytes.ts';
import type { PostgresType } from '../../schema/postgres-type.ts';
import { nullable } from '../../schema/types.ts';
import { type ColumnType, type Encode, TEXT, textOf } from './column-types.ts';

const OPEN = 0x7b;
const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const NULL_TEXT = Buffer.from('NULL');
/** The indexes of a union's branches, as Avro writes them. */
const BRANCH = { null: 0, second: 2, third: 4 } as const;

/**
 * Postgres lets any array column hold several dimensions, or start at another index than 1.
 * An Avro array cannot say so, and such a value is given as its text.
 */
export function arrayOf(postgres: PostgresType, element: ColumnType, delimiter: string): ColumnType {
  const items = new ByteWriter();
  const unquoted = new ByteWriter();
  const separator = delimiter.charCodeAt(0);
  const encode: Encode = (source, start, end, out) => {
    const text = source.buffer;
    if (text[start] !== OPEN || text[start + 1] === OPEN)
      return TEXT.encode(source, start, end, out.byte(BRANCH.third));
    let count = 0;
    items.clear();
    for (let at = start + 1; at < end - 1; at++, count++) {
      const from = at;
      if (text[at] === QUOTE) {
        unquoted.clear();
        for (at++; at < end && text[at] !== QUOTE; at++) {
          if (text[at] === BACKSLASH) at++;
          unquoted.byte(text[at]!);
        }
        element.encode(unquoted, 0, unquoted.end, items.byte(BRANCH.second));
        at++;
        continue;
      }
      while (at < end - 1 && text[at] !== separator) at++;
      if (at - from === NULL_TEXT.length && NULL_TEXT.compare(text, from, at) === 0) items.byte(BRANCH.null);
      else element.encode(source, from, at, items.byte(BRANCH.second));
    }
    out.byte(BRANCH.second);
    if (count > 0) out.varint(count).span(items);
    out.byte(0);
  };
  const array = { type: 'array', items: nullable(element.avro), postgres } as const;
  return { avro: { type: 'union', branches: [{ type: 'null' }, array, textOf(postgres).avro] }, encode };
}

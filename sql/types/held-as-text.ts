// Most types are captured as the text that Postgres prints. Their values stay that text, and gain an order.
import { narrowToBytes } from '../../schema/layout.ts';
import type { PostgresType } from '../../schema/postgres-type.ts';
import { compareNatively } from '../compare.ts';
import { type DataType, type Order, TO_AVRO } from '../values.ts';

/** What a family says of one type. */
export interface TextRules {
  readonly name?: string;
  /** Gives what Postgres would print for this input, or undefined if it is not valid. */
  readonly parse?: (text: string) => string | undefined;
  readonly order?: Order;
  readonly toText?: (text: string) => string;
}

/** Makes the order in which values sort as their bytes do. */
export function orderByBytes(bytesOf: (text: string) => string, hasOneSpelling: boolean): Order {
  const bytes: Order['bytes'] = (value) => bytesOf(value as string);
  return {
    compare: (a, b) => (a === b ? 0 : compareNatively(bytes(a), bytes(b))),
    key: hasOneSpelling ? String : (value) => Buffer.from(bytes(value), 'latin1').toString('hex'),
    bytes,
    hasOneSpelling,
  };
}

export function heldAsText(postgres: PostgresType, { name, parse, order, toText }: TextRules): DataType {
  return {
    name: name ?? postgres.name,
    sql: 'text',
    postgres,
    avro: { type: 'string', postgres },
    read: (at) => narrowToBytes(at).text(),
    write: TO_AVRO.text![1],
    parse,
    print: String,
    toText: toText && ((value) => toText(value as string)),
    order,
  };
}

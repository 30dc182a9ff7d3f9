// Arrays of any type. A value is the text that Postgres prints, whichever branch of the captured union held it.
import type { ByteWriter, Span } from '../../base/bytes.ts';
import { fail } from '../../schema/incomputable.ts';
import { orderedBytes } from '../../schema/keys/ordered-bytes.ts';
import { narrowToBytes } from '../../schema/layout.ts';
import type { PostgresType } from '../../schema/postgres-type.ts';
import { type AvroType, nullable } from '../../schema/types.ts';
import type { DataType, Value } from '../values.ts';
import { orderByBytes } from './held-as-text.ts';

export interface ArrayValue {
  /** The elements of all dimensions, row by row. */
  readonly items: readonly Value[];
  /** An empty array has no dimension. */
  readonly lengths: readonly number[];
  readonly lowerBounds: readonly number[];
}

export const EMPTY_ARRAY: ArrayValue = { items: [], lengths: [], lowerBounds: [] };

const DIMENSIONS_MAX = 6;
const TOKEN = /"(?:[^"\\]|\\.)*"|[{},]|(?:[^{},"\\ \t\n\r]|\\.)(?:[^{},"\\]|\\.)*|[^ \t\n\r]/gs;

/** `element` must have a `parse`. */
export function parseArray(text: string, element: DataType): ArrayValue | undefined {
  const [, bounds = '', body = ''] = /^\s*(?:((?:\[-?\d+:-?\d+\])+)=)?(\{.*)$/s.exec(text) ?? [];
  const tokens: string[] = body.match(TOKEN) ?? [];
  if (tokens.join('') === '{}') return EMPTY_ARRAY;
  const dimensions = tokens.findIndex((token) => token !== '{');
  const items: Value[] = [];
  const lengths: number[] = [];
  let at = 0;
  const takeItem = (): boolean => {
    const token = tokens[at++]?.replace(/(?<![\\ \t\n\r])[ \t\n\r]+$/, '');
    if (token === undefined || /^[{},"\\]$/.test(token)) return false;
    const plain = (token[0] === '"' ? token.slice(1, -1) : token).replace(/\\(.)/gs, '$1');
    const item = /^null$/i.test(token) ? null : element.parse!(plain);
    if (item !== undefined) items.push(item);
    return item !== undefined;
  };
  const take = (depth: number): boolean => {
    if (depth === dimensions) return takeItem();
    if (tokens[at++] !== '{') return false;
    let length = 0;
    do {
      if (!take(depth + 1)) return false;
      length++;
    } while (tokens[at++] === ',');
    lengths[depth] ??= length;
    return tokens[at - 1] === '}' && lengths[depth] === length;
  };
  if (dimensions < 1 || dimensions > DIMENSIONS_MAX || !take(0) || at < tokens.length) return undefined;
  const given = [...bounds.matchAll(/(-?\d+):/g)].map(([, lower]) => Number(lower));
  const array = { items, lengths, lowerBounds: lengths.map((_, depth) => given[depth] ?? 1) };
  return bounds === '' || bounds === boundsText(array) ? array : undefined;
}

/** Works as `parseArray` does, for the value of an array. */
export function elementsOf(text: string, element: DataType): ArrayValue {
  return parseArray(text, element) ?? fail('a text is not a valid array');
}

function boundsText({ lengths, lowerBounds }: ArrayValue): string {
  return lowerBounds.map((lower, depth) => `[${lower}:${lower + lengths[depth]! - 1}]`).join('');
}

function quoted(text: string): string {
  return /^(null)?$|[{},"\\ \t\n\r\v\f]/i.test(text) ? `"${text.replace(/["\\]/g, '\\$&')}"` : text;
}

export function arrayText(array: ArrayValue, element: DataType): string {
  if (array.items.length === 0) return '{}';
  let parts = array.items.map((item) => (item === null ? 'NULL' : quoted(element.print(item))));
  for (const length of array.lengths.toReversed()) {
    const inner = parts;
    const row = (at: number): string => `{${inner.slice(at * length, (at + 1) * length).join(',')}}`;
    parts = Array.from({ length: inner.length / length }, (_, at) => row(at));
  }
  return (array.lowerBounds.some((lower) => lower !== 1) ? `${boundsText(array)}=` : '') + parts[0];
}

function takeItems(at: Span, items: AvroType, element: DataType): Value[] {
  const { buffer, end } = at;
  const branches = items.type === 'union' ? items.branches : [items];
  const values: Value[] = [];
  for (let count = at.takeVarint(); count !== 0; count = at.takeVarint()) {
    // A negative count is followed by the block's size in bytes.
    if (count < 0) at.takeVarint();
    for (let left = Math.abs(count); left > 0; left--) {
      const { type } = branches[items.type === 'union' ? at.takeVarint() : 0]!;
      values.push(type === 'null' ? null : element.read(at));
      if (type === 'string' || type === 'bytes' || type === 'fixed') at.point(buffer, at.end, end);
      else at.point(buffer, at.start + (FIXED_SIZES[type] ?? 0), end);
    }
  }
  return values;
}

/** Reading a value of these types does not move past it. */
const FIXED_SIZES: Readonly<Record<string, number>> = { boolean: 1, float: 4, double: 8 };

/** `branches` are those of the captured union, and `read` starts at the index of one. A plain Avro array is given alone. */
export function arrayType(postgres: PostgresType, element: DataType, branches: readonly AvroType[]): DataType {
  const { order } = element;
  // A null is after every element. Arrays with the same elements are ordered by their shapes.
  const bytes = (text: string): string => {
    const { items, lengths, lowerBounds } = elementsOf(text, element);
    const shape = [lengths.length, ...lengths, ...lowerBounds].map((size) => orderedBytes(BigInt(size)));
    return `${items.map((item) => (item === null ? '2' : `1${order!.bytes(item)}`)).join('')}0${shape.join('')}`;
  };
  const parse = (text: string): string | undefined => {
    const array = parseArray(text, element);
    return array && arrayText(array, element);
  };
  const read = (at: Span): Value => {
    const branch = branches[branches.length === 1 ? 0 : at.takeVarint()]!;
    if (branch.type === 'null') return null;
    if (branch.type !== 'array') return narrowToBytes(at).text();
    const items = takeItems(at, branch.items, element);
    return arrayText({ items, lengths: [items.length], lowerBounds: [1] }, element);
  };
  return {
    name: `${element.name}[]`,
    sql: 'opaque',
    postgres,
    element,
    read,
    parse: element.parse && parse,
    print: String,
    order: order && orderByBytes(bytes, order.hasOneSpelling),
  };
}

export interface ArrayOutput {
  readonly avro: AvroType;
  readonly write: (value: Value, out: ByteWriter) => void;
}

/** A computed array is written as a captured one is, in a union that has its own null. */
export function arrayOutput({ postgres, element }: DataType): ArrayOutput | undefined {
  const { avro, write, parse } = element ?? {};
  if (!element || !avro || !write || !parse) return undefined;
  const branches: AvroType[] = [
    { type: 'null' },
    { type: 'array', items: nullable(avro), postgres },
    { type: 'string', postgres },
  ];
  const writeArray = (text: string, out: ByteWriter): void => {
    const { items, lengths, lowerBounds } = elementsOf(text, element);
    if (lengths.length > 1 || lowerBounds.some((lower) => lower !== 1)) {
      out.varint(2).varint(Buffer.byteLength(text)).utf8(text);
      return;
    }
    out.varint(1).varint(items.length);
    for (const item of items) {
      if (item === null) out.varint(0);
      else write(item, out.varint(1));
    }
    if (items.length > 0) out.varint(0);
  };
  return {
    avro: { type: 'union', branches },
    write: (value, out) => (value === null ? out.varint(0) : writeArray(value as string, out)),
  };
}

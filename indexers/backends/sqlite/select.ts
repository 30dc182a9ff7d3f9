// Selects a query's rows or groups with SQL over a generation's tables.

import { bucketStarts } from '../../../sql/date-trunc.ts';
import type { FilterValue, IndexField, StoredDocument } from '../backend.ts';
import { slotMsOf } from '../calendar.ts';
import { chooseGroups, sumOrAverage } from '../groups.ts';
import {
  fieldAt,
  type Group,
  type Grouping,
  ID_FIELD,
  isAlways,
  type Key,
  type Measure,
  type Selection,
} from '../selection.ts';
import type { Cell } from './cells.ts';
import type { IndexFile } from './index-file.ts';
import { Scan } from './scan.ts';
import { slotSql } from './search.ts';
import { type Layout, readCheckpoint } from './tables.ts';

/** Each shard is grouped by itself, where its indexes can help. `overAll` then merges the groups of all shards. */
interface Column {
  readonly inShard: string;
  /** Whether a shard's rows are grouped by it. */
  readonly isKey?: boolean;
  overAll(column: string): string;
}

/** One of a group's values: the columns that SQLite is asked for, and what is made of them. */
interface Output {
  readonly columns: readonly Column[];
  read(cells: readonly Cell[]): FilterValue | null;
}

const added = (inShard: string): Column => ({ inShard, overAll: (column) => `sum(${column})` });

/** SQLite gives every whole number as a bigint, also where it stands for a boolean or a double. */
function converterOf({ type, isWhole }: IndexField): (cell: FilterValue) => FilterValue {
  if (type === 'boolean') return Boolean;
  return type === 'number' && !isWhole ? Number : (cell) => cell;
}

function asIs(column: Column, field: IndexField): Output {
  const typed = converterOf(field);
  return { columns: [column], read: ([cell = null]) => (cell === null ? null : typed(cell)) };
}

function keyed({ bucket }: Key, number: number, value: string, field: IndexField): Output {
  if (!bucket) return asIs({ inShard: value, isKey: true, overAll: String }, field);
  const inShard = slotSql(value, slotMsOf(bucket.unit, bucket.timeZone));
  return asIs({ inShard, isKey: true, overAll: (slot) => `CAST(bucket(${number}, ${slot}) AS INTEGER) * 1000` }, field);
}

function measured({ name }: Measure, value: string, field: IndexField): Output {
  if (name === 'min' || name === 'max')
    return asIs({ inShard: `${name}(${value})`, overAll: (column) => `${name}(${column})` }, field);
  const count = added(`count(${value})`);
  if (name !== 'sum' && name !== 'avg') {
    const distinct: Column = { inShard: value, isKey: true, overAll: (column) => `count(DISTINCT ${column})` };
    return { columns: [name === 'distinct' ? distinct : count], read: ([cell]) => cell ?? 0n };
  }
  // The high and low halves are summed apart, because a sum of longs can overflow a long.
  const sums = field.isWhole ? [`sum(${value} >> 32)`, `sum(${value} & 0xffffffff)`] : [`total(${value})`];
  return {
    columns: [count, ...sums.map(added)],
    read: ([count, high, low]) => {
      const sum = field.isWhole ? (BigInt(high ?? 0) << 32n) + BigInt(low ?? 0) : Number(high ?? NaN);
      return sumOrAverage(name, sum, Number(count));
    },
  };
}

function groupBy(columns: readonly Column[]): string {
  const places = columns.flatMap(({ isKey }, at) => (isKey ? at + 1 : []));
  return places.length > 0 ? `GROUP BY ${places.join()}` : '';
}

export function selectRows(file: IndexFile, layout: Layout, { where, order, ...page }: Selection): StoredDocument[] {
  const scan = new Scan(file, layout, where);
  const keys = order.map(({ field, isDescending, hasNullsFirst }) => ({
    sql: scan.valueOf(field),
    direction: `${isDescending ? 'DESC' : 'ASC'} NULLS ${hasNullsFirst ? 'FIRST' : 'LAST'}`,
  }));
  return scan.documents(keys, page);
}

export function selectGroups(file: IndexFile, layout: Layout, grouping: Grouping): Group[] {
  const { where, keys, measures } = grouping;
  if (keys.length === 0 && measures.every(({ name }) => name === 'rows' && isAlways(where)))
    return chooseGroups(grouping, [measures.map(() => BigInt(readCheckpoint(file.database).documents))]);
  const scan = new Scan(file, layout, where);
  // The plus keeps SQLite from reading a whole index for its order, when another would find the few rows that count.
  const inputOf = (field: number): string => `${isAlways(where) ? '' : '+'}${scan.valueOf(field)}`;
  file.buckets = keys.map(({ bucket }) => bucket && bucketStarts(bucket.unit, bucket.timeZone, 'last'));
  const outputs = [
    ...keys.map((key, at) => keyed(key, at, inputOf(key.field), fieldAt(layout.fields, key.field))),
    ...measures.map((measure) => {
      const { field } = measure;
      return measured(measure, field === undefined ? '*' : inputOf(field), fieldAt(layout.fields, field ?? ID_FIELD));
    }),
  ];
  const columns = outputs.flatMap((output) => output.columns);
  const overAll = columns.map((column, at) => column.overAll(`c${at}`)).join();
  const rows = scan.rows<Cell[]>(
    columns.map(({ inShard }, at) => `${inShard} AS c${at}`).join(),
    (all) => `SELECT ${overAll} FROM ${all} ${groupBy(columns.slice(0, keys.length))}`,
    { rest: groupBy(columns) },
  );
  function* groups(): Iterable<Group> {
    for (const cells of rows) yield outputs.map(({ columns, read }) => read(cells.splice(0, columns.length)));
  }
  return chooseGroups(grouping, groups());
}

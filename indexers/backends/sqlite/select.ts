// Selects a query's rows or groups with SQL over a generation's tables.

import { bucketStarts } from '../../../sql/date-trunc.ts';
import { parseNumeric } from '../../../sql/types/numbers.ts';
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
import { hasKey, labelsOf } from '../typed-values.ts';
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

/** The SQL for one field: what is stored, what sorts as its values do, and how a value is spelled. */
interface Input {
  readonly field: IndexField;
  readonly value: string;
  readonly order: string;
  readonly spelling: string;
}

function aggregated(name: string, input: string): Column {
  return { inShard: `${name}(${input})`, overAll: (column) => `${name}(${column})` };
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

function keyed({ bucket }: Key, number: number, { field, value, spelling }: Input): Output {
  const key: Column = { inShard: value, isKey: true, overAll: String };
  if (hasKey(field)) return { columns: [key, aggregated('min', spelling)], read: ([, least = null]) => least };
  if (!bucket) return asIs(key, field);
  const inShard = slotSql(value, slotMsOf(bucket.unit, bucket.timeZone));
  return asIs({ inShard, isKey: true, overAll: (slot) => `CAST(bucket(${number}, ${slot}) AS INTEGER) * 1000` }, field);
}

function extreme(name: 'min' | 'max', { field, value, order, spelling }: Input): Output {
  if (!hasKey(field) && !labelsOf(field)) return asIs(aggregated(name, value), field);
  // What orders the values has no space in it, and carries the spelling after one.
  return {
    columns: [aggregated(name, `${order} || ' ' || ${spelling}`)],
    read: ([cell]) => (typeof cell === 'string' ? cell.slice(cell.indexOf(' ') + 1) : null),
  };
}

function measured({ name }: Measure, input: Input): Output {
  if (name === 'min' || name === 'max') return extreme(name, input);
  const { field, value, spelling } = input;
  const count = added(`count(${value})`);
  if (name !== 'sum' && name !== 'avg') {
    const distinct: Column = { inShard: value, isKey: true, overAll: (column) => `count(DISTINCT ${column})` };
    return { columns: [name === 'distinct' ? distinct : count], read: ([cell]) => cell ?? 0n };
  }
  if (field.type === 'decimal') {
    return {
      columns: [count, aggregated('decimal_sum', spelling)],
      read: ([count, sum]) => sumOrAverage(name, parseNumeric(String(sum ?? 0))!, Number(count)),
    };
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
    sql: scan.orderOf(field),
    direction: `${isDescending ? 'DESC' : 'ASC'} NULLS ${hasNullsFirst ? 'FIRST' : 'LAST'}`,
  }));
  return scan.documents(keys, page);
}

export function selectGroups(file: IndexFile, layout: Layout, grouping: Grouping): Group[] {
  const { where, keys, measures } = grouping;
  if (keys.length === 0 && measures.every(({ name }) => name === 'rows' && isAlways(where)))
    return chooseGroups(layout.fields, grouping, [measures.map(() => BigInt(readCheckpoint(file.database).documents))]);
  const scan = new Scan(file, layout, where);
  const inputOf = (field: number): Input => ({
    field: fieldAt(layout.fields, field),
    // The plus keeps SQLite from reading a whole index for its order, when another would find the few rows that count.
    value: `${isAlways(where) ? '' : '+'}${scan.valueOf(field)}`,
    order: scan.orderOf(field),
    spelling: scan.spellingOf(field),
  });
  file.buckets = keys.map(({ bucket }) => bucket && bucketStarts(bucket.unit, bucket.timeZone, 'last'));
  const keyOutputs = keys.map((key, at) => keyed(key, at, inputOf(key.field)));
  const rowsInput = { ...inputOf(ID_FIELD), value: '*' };
  const outputs = [
    ...keyOutputs,
    ...measures.map((measure) => measured(measure, measure.field === undefined ? rowsInput : inputOf(measure.field))),
  ];
  const columns = outputs.flatMap((output) => output.columns);
  const overAll = columns.map((column, at) => column.overAll(`c${at}`)).join();
  const rows = scan.rows<Cell[]>(
    columns.map(({ inShard }, at) => `${inShard} AS c${at}`).join(),
    (all) => `SELECT ${overAll} FROM ${all} ${groupBy(keyOutputs.flatMap((output) => output.columns))}`,
    { rest: groupBy(columns) },
  );
  function* groups(): Iterable<Group> {
    for (const cells of rows) yield outputs.map(({ columns, read }) => read(cells.splice(0, columns.length)));
  }
  return chooseGroups(layout.fields, grouping, groups(), file.sizeMax);
}

// A query's rows or groups, as SQL over a generation's tables.
import type { FilterValue, IndexField, StoredDocument } from '../backend.ts';
import { bucketStarts } from '../calendar.ts';
import { chooseGroups, sumOrAverage } from '../select/groups.ts';
import { fieldAt, type Group, type Grouping, isAlways, type Measure, type Selection } from '../select/selection.ts';
import type { Cell } from './cells.ts';
import type { IndexFile } from './index-file.ts';
import { Scan } from './scan.ts';
import { slotSql } from './search.ts';
import { type Layout, readCheckpoint } from './tables.ts';

/** One of a group's values: the columns that SQLite is asked for, and what is made of them. */
interface Output {
  readonly columns: readonly string[];
  read(cells: readonly Cell[]): FilterValue | null;
}

function asIs(column: string, { type, isWhole }: IndexField): Output {
  const typed = type === 'boolean' ? Boolean : type === 'number' && !isWhole ? Number : (cell: FilterValue) => cell;
  return { columns: [column], read: ([cell = null]) => (cell === null ? null : typed(cell)) };
}

function measured({ name }: Measure, column: string, field: IndexField): Output {
  if (name === 'min' || name === 'max') return asIs(`${name}(${column})`, field);
  if (name !== 'sum' && name !== 'avg') {
    const counted = { rows: '*', count: column, distinct: `DISTINCT ${column}` }[name];
    return { columns: [`count(${counted})`], read: ([count]) => count! };
  }
  // In halves, since a sum of longs can outgrow one.
  const sums = field.isWhole ? [`sum(${column} >> 32)`, `sum(${column} & 0xffffffff)`] : [`total(${column})`];
  return {
    columns: [`count(${column})`, ...sums],
    read: ([count, high, low]) => {
      const sum = field.isWhole ? (BigInt(high ?? 0) << 32n) + BigInt(low ?? 0) : Number(high ?? NaN);
      return sumOrAverage(name, sum, Number(count));
    },
  };
}

export function selectRows(
  file: IndexFile,
  layout: Layout,
  { where, order, limit, offset }: Selection,
): StoredDocument[] {
  const scan = new Scan(file, layout, where);
  const keys = order.map(({ field, isDescending, hasNullsFirst }) => ({
    sql: scan.valueOf(field),
    way: `${isDescending ? 'DESC' : 'ASC'} NULLS ${hasNullsFirst ? 'FIRST' : 'LAST'}`,
  }));
  return scan.documents(keys, limit, offset);
}

export function selectGroups(file: IndexFile, layout: Layout, grouping: Grouping): Group[] {
  const { where, keys, measures } = grouping;
  if (keys.length === 0 && measures.every(({ name }) => name === 'rows' && isAlways(where)))
    return chooseGroups(grouping, [measures.map(() => BigInt(readCheckpoint(file.database).documents))]);
  const scan = new Scan(file, layout, where);
  // The plus keeps SQLite from reading a whole index for its order, when another would find the few rows that count.
  const inputOf = (field: number): string => `${isAlways(where) ? '' : '+'}${scan.valueOf(field)}`;
  file.buckets = keys.map(({ bucket }) => bucket && bucketStarts(bucket.unit, bucket.timeZone, 'last'));
  const inputs = [
    ...keys.map(({ field, bucket }, at) =>
      bucket ? `CAST(bucket(${at}, ${slotSql(scan.valueOf(field), 1)}) AS INTEGER) * 1000` : inputOf(field),
    ),
    ...measures.map(({ field }) => (field === undefined ? '1' : inputOf(field))),
  ];
  const outputs = [
    ...keys.map(({ field }, at) => asIs(`c${at}`, fieldAt(layout.fields, field))),
    ...measures.map((measure, at) =>
      measured(measure, `c${keys.length + at}`, fieldAt(layout.fields, measure.field ?? 0)),
    ),
  ];
  const by = keys.length > 0 ? `GROUP BY ${keys.map((_, at) => at + 1).join()}` : '';
  const rows = scan.rows<Cell[]>(
    inputs.map((sql, at) => `${sql} AS c${at}`).join(),
    (all) => `SELECT ${outputs.flatMap(({ columns }) => columns).join()} FROM ${all} ${by}`,
  );
  function* groups(): Iterable<Group> {
    for (const cells of rows) yield outputs.map(({ columns, read }) => read(cells.splice(0, columns.length)));
  }
  return chooseGroups(grouping, groups());
}

// A query, as SQL over a generation's tables. Only numbers of ours go into its text.
import type { Database } from '../../base/sqlite.ts';
import { MINUTE_MS } from '../../base/time.ts';
import type { Answer, Filter, FilterValue, IndexField, Query } from '../backend.ts';
import { bucketStarts, CALENDAR_MICROS } from '../calendar.ts';
import { isSearched } from '../field-values.ts';
import { bound, columnOf, itemsOf, readCheckpoint } from './tables.ts';

const SIGNS = { gt: '>', gte: '>=', lt: '<', lte: '<=' } as const;

export class Search {
  private readonly values: ReturnType<typeof bound>[] = [];
  private readonly conditions: string[] = [];
  private readonly tables: string;

  constructor(
    private readonly database: Database,
    private readonly fields: readonly IndexField[],
    private readonly query: Query,
  ) {
    const { words, isPrefix, filters } = query;
    // A token has no quote in it, so within quotes it is never FTS5's syntax.
    const match = words.map((word) => `"${word}"`).join(' ') + (isPrefix ? '*' : '');
    if (words.length > 0) this.conditions.push(`words MATCH ${this.mark(match)}`);
    this.conditions.push(...filters.map((filter) => this.condition(filter)));
    this.tables = words.length > 0 ? 'words CROSS JOIN documents ON documents.number = words.rowid' : 'documents';
  }

  /** Call it within a transaction, so that its parts agree. */
  answer(): Answer {
    const { facets, histogram } = this.query;
    return {
      total: this.total(),
      hits: this.hits(),
      facets: facets.map((field) => this.facet(field)),
      histogram: histogram && this.histogram(histogram),
    };
  }

  private mark(value: FilterValue): string {
    return `?${this.values.push(bound(value))}`;
  }

  private condition(filter: Filter): string {
    const { field, anyOf } = filter;
    const { isMany } = this.fields[field]!;
    const column = isMany ? 'value' : `documents.${columnOf(field)}`;
    const bounds = Object.entries(SIGNS).flatMap(([name, sign]) => {
      const value = filter[name as keyof typeof SIGNS];
      return value === undefined ? [] : `${column} ${sign} ${this.mark(value)}`;
    });
    const listed = anyOf?.filter((value) => value !== null).map((value) => this.mark(value));
    const test = listed ? `${column} IN (${listed.join()})` : bounds.join(' AND ');
    const holders = `SELECT number FROM ${itemsOf(field)}`;
    const hasValue = isMany ? `documents.number IN (${holders} WHERE ${test})` : test;
    const hasNone = isMany ? `NOT EXISTS (${holders} WHERE number = documents.number)` : `${column} IS NULL`;
    return anyOf?.includes(null) ? `(${hasValue} OR ${hasNone})` : hasValue;
  }

  private select(columns: string, tables: string, conditions: readonly string[], rest = '') {
    const where = ['1', ...this.conditions, ...conditions].join(' AND ');
    const statement = this.database.prepare(`SELECT ${columns} FROM ${tables} WHERE ${where} ${rest}`);
    statement.setReadBigInts(true);
    return statement.iterate(...this.values);
  }

  private total(): number {
    if (this.conditions.length === 0) return readCheckpoint(this.database).documents;
    const [{ total }] = [
      ...this.select('count(*) AS total', this.query.filters.length === 0 ? 'words' : this.tables, []),
    ];
    return Number(total);
  }

  private hits(): Answer['hits'] {
    const { sort, words, limit, offset } = this.query;
    if (limit === 0) return [];
    const keys = sort.map(({ field, isDescending }) => {
      const extreme = `(SELECT ${isDescending ? 'max' : 'min'}(value) FROM ${itemsOf(field)} WHERE number = documents.number)`;
      return `${this.fields[field]!.isMany ? extreme : `documents.${columnOf(field)}`} ${isDescending ? 'DESC' : 'ASC'} NULLS LAST`;
    });
    const weights = this.fields.filter(isSearched).map(({ boost = 1 }) => boost);
    const order = [...keys, ...(words.length > 0 ? [`bm25(words, ${weights.join()})`] : []), 'id'].join();
    const rows = this.select('id, json', this.tables, [], `ORDER BY ${order} LIMIT ${limit} OFFSET ${offset}`);
    return Array.from(rows, ({ id, json }) => ({ id, values: JSON.parse(json) }));
  }

  private facet(field: number): NonNullable<Answer['facets']>[number] {
    const { isMany, type } = this.fields[field]!;
    const column = isMany ? 'items.value' : `documents.${columnOf(field)}`;
    const tables = `${this.tables}${isMany ? ` JOIN ${itemsOf(field)} items ON items.number = documents.number` : ''}`;
    const rest = `GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT ${this.query.facetLimit}`;
    const rows = this.select(`${column} AS item, count(*) AS count`, tables, [`${column} NOT NULL`], rest);
    return Array.from(rows, ({ item, count }) => ({
      value: type === 'boolean' ? item === 1n : item,
      count: Number(count),
    }));
  }

  /** SQLite knows no time zones, so it counts slots that no zone's hour divides, and these are added up here. */
  private histogram({ field, interval, timeZone }: NonNullable<Query['histogram']>): Answer['histogram'] {
    const [column, slotMs] = [`documents.${columnOf(field)}`, (interval === 'minute' ? 1 : 15) * MINUTE_MS];
    const columns = `(${column} - ${CALENDAR_MICROS.gte}) / ${slotMs * 1000} AS slot, count(*) AS count`;
    const inCalendar = [`${column} >= ${CALENDAR_MICROS.gte}`, `${column} < ${CALENDAR_MICROS.lt}`];
    const [startOf, counts] = [bucketStarts(interval, timeZone), new Map<number, number>()];
    for (const { slot, count } of this.select(columns, this.tables, inCalendar, 'GROUP BY 1')) {
      const startMs = startOf(Number(slot) * slotMs + Number(CALENDAR_MICROS.gte) / 1000);
      counts.set(startMs, (counts.get(startMs) ?? 0) + Number(count));
    }
    return [...counts].sort(([a], [b]) => a - b).map(([startMs, count]) => ({ startMs, count }));
  }
}

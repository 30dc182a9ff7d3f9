// Answers a search with SQL over a generation's tables.

import { bucketStarts, CALENDAR_MICROS } from '../../../sql/date-trunc.ts';
import type { BackendAnswer, BackendSearch, FilterValue } from '../backend.ts';
import { slotMsOf } from '../calendar.ts';
import { isSearched, scalarsOf } from '../field-values.ts';
import { sizeGuard } from '../result-size.ts';
import { conditionOf } from '../selection.ts';
import { hasKey, spellingIn } from '../typed-values.ts';
import type { IndexFile } from './index-file.ts';
import { phrasesOf, Scan } from './scan.ts';
import { hasItems, itemsOf, type Layout, readCheckpoint } from './tables.ts';

/** Gives SQL for the start of a time's slot, in milliseconds. It is null for a time outside the calendar. */
export function slotSql(micros: string, slotMs: number): string {
  const { gte, lt } = CALENDAR_MICROS;
  return `iif(${micros} >= ${gte} AND ${micros} < ${lt}, (${micros} - ${gte}) / ${slotMs * 1000} * ${slotMs} + ${gte / 1000n}, NULL)`;
}

export class Search {
  private readonly scan: Scan;
  private readonly guard: ReturnType<typeof sizeGuard>;

  constructor(
    private readonly file: IndexFile,
    private readonly layout: Layout,
    private readonly query: BackendSearch,
  ) {
    const { words, isPrefix, filters } = query;
    const ranked = words.length > 0 ? phrasesOf(words) + (isPrefix ? '*' : '') : undefined;
    this.guard = sizeGuard(file.sizeMax);
    this.scan = new Scan(file, layout, conditionOf(filters), ranked);
  }

  /** Call it within a transaction, so that the total, the hits and the counts agree. */
  answer(): BackendAnswer {
    const { facets, histogram } = this.query;
    return {
      total: this.total(),
      hits: this.hits(),
      facets: facets.map((field) => this.facet(field)),
      histogram: histogram && this.histogram(histogram),
    };
  }

  private total(): number {
    const { words, filters } = this.query;
    if (words.length + filters.length === 0) return readCheckpoint(this.file.database).documents;
    const tables = filters.length === 0 ? 'words#' : undefined;
    const [row] = [
      ...this.scan.rows<[bigint]>('count(*) AS count', (all) => `SELECT sum(count) FROM ${all}`, { tables }),
    ];
    return Number(row![0]);
  }

  private hits(): BackendAnswer['hits'] {
    const { sort, words, limit, offset } = this.query;
    const { fields } = this.layout;
    if (limit === 0) return [];
    const keys = sort.map(({ field, isDescending }) => {
      const extreme = `(SELECT ${isDescending ? 'max' : 'min'}(${this.scan.orderOf(field, 'value')}) FROM ${itemsOf(field)} WHERE number = documents.number)`;
      const sql = hasItems(fields[field]!) ? extreme : this.scan.orderOf(field);
      return { sql, direction: `${isDescending ? 'DESC' : 'ASC'} NULLS LAST` };
    });
    const weights = fields.filter(isSearched).map(({ boost = 1 }) => boost);
    if (words.length > 0) keys.push({ sql: `bm25(words#, ${weights.join()})`, direction: 'ASC' });
    return this.scan.documents(keys, { limit, offset });
  }

  private facet(field: number): NonNullable<BackendAnswer['facets']>[number] {
    const { scan, layout, query } = this;
    const described = layout.fields[field]!;
    const isMany = hasItems(described);
    // Beside min(), SQLite takes a bare column from the same row, which gives a key the spelling of its first document.
    const [inShard, overAll] = hasKey(described)
      ? [`, min(id) AS first, json -> ${field} AS held`, ', held, min(first)']
      : ['', ''];
    const items = isMany ? ` JOIN ${itemsOf(field)} items ON items.number = documents.number` : '';
    const rows = scan.rows<[FilterValue, bigint, string?]>(
      `${isMany ? 'items.value' : scan.valueOf(field)} AS item, count(*) AS count${inShard}`,
      (all) => `SELECT item, sum(count)${overAll} FROM ${all} GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT ${query.facetLimit}`,
      { tables: scan.tables + items, rest: 'AND item NOT NULL GROUP BY 1' },
    );
    return Array.from(rows, ([item, count, held]) => {
      const value = held === undefined ? item : spellingIn(described, scalarsOf(JSON.parse(held)), item as string);
      return { value: described.type === 'boolean' ? item === 1n : this.guard(value), count: Number(count) };
    });
  }

  /** SQLite knows no time zones, so it counts by slots of fixed length, which are added up into buckets here. */
  private histogram({
    field,
    interval,
    timeZone,
  }: NonNullable<BackendSearch['histogram']>): BackendAnswer['histogram'] {
    const slots = this.scan.rows<[bigint, bigint]>(
      `${slotSql(this.scan.valueOf(field), slotMsOf(interval, timeZone))} AS slot, count(*)`,
      (all) => `SELECT * FROM ${all} WHERE slot NOT NULL`,
      { rest: 'GROUP BY 1' },
    );
    const startOf = bucketStarts(interval, timeZone, 'first');
    const counts = new Map<number, number>();
    for (const [slot, count] of slots) {
      const startMs = startOf(Number(slot));
      counts.set(startMs, (counts.get(startMs) ?? 0) + Number(count));
    }
    return [...counts].sort(([a], [b]) => a - b).map(([startMs, count]) => ({ startMs, count }));
  }
}

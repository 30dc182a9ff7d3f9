// Finds the documents that meet a condition, in the shards that can hold any.
// Users' values are always bound as parameters: only our own numbers, and labels in hex, go into the SQL's text.
import type { FieldValue, FilterValue, StoredDocument } from '../backend.ts';
import { sizeGuard } from '../result-size.ts';
import { type Condition, fieldAt, ID_FIELD, type Pattern, type Selection } from '../selection.ts';
import { periodOf, shardAt } from '../time-series.ts';
import { hasKey, labelsOf, storedBounds, storedValue } from '../typed-values.ts';
import type { Cell } from './cells.ts';
import type { IndexFile } from './index-file.ts';
import {
  bound,
  columnOf,
  hasColumn,
  hasItems,
  inShard,
  isLostInBinding,
  itemsOf,
  type Layout,
  type Shard,
} from './tables.ts';

const SIGNS = { gt: '>', gte: '>=', lt: '<', lte: '<=' } as const;
const WILDCARDS = { run: '*', one: '?' } as const;
/** SQLite allows 500 SELECTs in one compound. */
const UNION_SELECTS_MAX = 400;
/** A scan checks its stop flag at one row in this many. It is prime, so that evenly spaced rows do not all miss it. */
const ROWS_PER_STOP_CHECK = 61;
const PLACE_DIGITS = 9;

const checkAt = (number: string): string => `(${number} % ${ROWS_PER_STOP_CHECK} OR may_go_on())`;

/** One of the keys of an ORDER BY. */
export interface SortKey {
  readonly sql: string;
  readonly direction: string;
}

/** A token has no quote in it, so within quotes it is never FTS5's syntax. */
export const phrasesOf = (words: readonly string[]): string => words.map((word) => `"${word}"`).join(' ');

/** A pattern becomes a GLOB, because SQLite's own LIKE ignores the case of ASCII letters, and of no others. */
function globOf(pattern: Pattern): string {
  const oneOf = (choice: readonly string[]): string =>
    choice.length > 1 || '*?['.includes(choice[0]!) ? `[${choice.join('')}]` : choice[0]!;
  return pattern.map((piece) => (typeof piece === 'string' ? WILDCARDS[piece] : oneOf(piece))).join('');
}

function union(selects: readonly string[]): string {
  if (selects.length <= UNION_SELECTS_MAX) return selects.join(' UNION ALL ');
  const first = union(selects.slice(0, UNION_SELECTS_MAX));
  const rest = union(selects.slice(UNION_SELECTS_MAX));
  return `SELECT * FROM (${first}) UNION ALL SELECT * FROM (${rest})`;
}

export class Scan {
  private readonly values: Cell[] = [];
  private readonly where: string;
  private readonly shards: readonly Shard[];

  /** `ranked` is a full-text query, by which the documents can then be sorted. */
  constructor(
    private readonly file: IndexFile,
    private readonly layout: Layout,
    condition: Condition,
    private readonly ranked?: string,
  ) {
    const check = checkAt(ranked ? 'words#.rowid' : 'documents.number');
    this.where = [check, ...(ranked ? [`words# MATCH ${this.bind(ranked)}`] : []), this.test(condition)].join(' AND ');
    this.shards = this.shardsFor(condition);
  }

  get tables(): string {
    return this.ranked
      ? 'words# CROSS JOIN documents# documents ON documents.number = words#.rowid'
      : 'documents# documents';
  }

  /** Gives SQL for the value of a field that does not hold arrays. */
  valueOf(field: number): string {
    if (field === ID_FIELD) return 'documents.id';
    if (hasColumn(this.layout.fields[field]!)) return `documents.${columnOf(field)}`;
    return `iif(json_type(json, '$[${field}]') IN ('text', 'null'), json ->> ${field}, json -> ${field})`;
  }

  /** Gives SQL for a field's value as it is spelled, where `valueOf` may give its key. */
  spellingOf(field: number): string {
    return hasKey(fieldAt(this.layout.fields, field)) ? `(json ->> ${field})` : this.valueOf(field);
  }

  /** Gives SQL that sorts as the field's stored `value` does. */
  orderOf(field: number, value = this.valueOf(field)): string {
    const labels = labelsOf(fieldAt(this.layout.fields, field));
    if (!labels?.length) return value;
    const placeOf = (place: number): string => `'${String(place).padStart(PLACE_DIGITS, '0')}'`;
    const cases = labels.map((label, place) => `WHEN x'${Buffer.from(label).toString('hex')}' THEN ${placeOf(place)}`);
    return `CASE CAST(${value} AS BLOB) ${cases.join(' ')} ELSE iif(${value} IS NULL, NULL, ${placeOf(labels.length)}) END`;
  }

  /** `outer` is given the rows of all the shards, as a table. `rest` follows the WHERE in each. */
  rows<Row extends unknown[]>(
    columns: string,
    outer: (table: string) => string,
    { tables = this.tables, rest = '' } = {},
  ): Iterable<Row> {
    const each = this.each(`SELECT ${columns} FROM ${tables} WHERE ${this.where} ${rest}`);
    return this.file.rows(outer(`(${each})`), this.values);
  }

  /** Gives one page of the documents, in the order of the keys. Ties are broken by the id. */
  documents(
    keys: readonly SortKey[],
    { limit, offset, fields }: Pick<Selection, 'limit' | 'offset' | 'fields'>,
  ): StoredDocument[] {
    const columns = keys.map(({ sql }, at) => `, ${sql} AS key${at}`).join('');
    const order = `ORDER BY ${keys.map(({ direction }, at) => `key${at} ${direction}, `).join('')}id`;
    // With no other key, each shard is read in order and no further than is needed.
    const shardLimit =
      keys.length > 0 || this.shards.length > UNION_SELECTS_MAX ? `${order} LIMIT ${limit + offset}` : '';
    const each = this.each(
      `SELECT * FROM (SELECT id, json${columns} FROM ${this.tables} WHERE ${this.where} ${shardLimit})`,
    );
    const rows = this.file.rows<[string, string]>(`${each} ${order} LIMIT ${limit} OFFSET ${offset}`, this.values);
    const guard = sizeGuard(this.file.sizeMax);
    const wanted = fields && new Set(fields);
    return Array.from(rows, ([id, json]) => {
      const values: FieldValue[] = JSON.parse(json);
      return { id, values: guard(wanted ? values.map((value, field) => (wanted.has(field) ? value : null)) : values) };
    });
  }

  private each(sql: string): string {
    return union(this.shards.map((shard) => inShard(sql, shard)));
  }

  private shardsFor(condition: Condition): Shard[] {
    const { timeSeries } = this.layout;
    if (!timeSeries) return [undefined];
    const { fromMs, toMs } = periodOf(condition, timeSeries.field);
    const ends = [shardAt(timeSeries, fromMs), shardAt(timeSeries, toMs)];
    const found = [...this.file.rows<[bigint]>('SELECT shard FROM shards WHERE shard BETWEEN ? AND ?', ends)];
    return found.length > 0 ? found.map(([shard]) => Number(shard)) : [undefined];
  }

  /** Binds the value, and gives its placeholder. */
  private bind(value: FilterValue): string {
    if (isLostInBinding(value)) return `(-?${this.values.push(-value)})`;
    return `?${this.values.push(bound(value))}`;
  }

  private test(condition: Condition): string {
    switch (condition.kind) {
      case 'all':
        return `(${condition.parts.map((part) => this.test(part)).join(' AND ') || 1})`;
      case 'any':
        return `(${condition.parts.map((part) => this.test(part)).join(' OR ') || 0})`;
      case 'not': {
        const { part } = condition;
        const isOfColumn = part.kind === 'present' && !hasItems(fieldAt(this.layout.fields, part.field));
        return isOfColumn ? `${this.valueOf(part.field)} IS NULL` : `(${this.test(part)}) IS NOT TRUE`;
      }
      case 'match': {
        const { field, words } = condition;
        const query = field === undefined ? phrasesOf(words) : `${columnOf(field)} : (${phrasesOf(words)})`;
        return `documents.number IN (SELECT rowid FROM words# WHERE words# MATCH ${this.bind(query)} AND ${checkAt('words#.rowid')})`;
      }
      case 'array':
        return `json_type(json, '$[${condition.field}]') = 'array'`;
      default: {
        const { field } = condition;
        if (!hasItems(fieldAt(this.layout.fields, field)))
          return this.valueTest(condition.kind === 'like' ? this.spellingOf(field) : this.valueOf(field), condition);
        const holders = `SELECT number FROM ${itemsOf(field)}`;
        if (condition.kind === 'present') return `EXISTS (${holders} WHERE number = documents.number)`;
        return `documents.number IN (${holders} WHERE ${checkAt('number')} AND ${this.valueTest('value', condition)})`;
      }
    }
  }

  private valueTest(value: string, condition: Condition & { readonly field: number }): string {
    const field = fieldAt(this.layout.fields, condition.field);
    if (condition.kind === 'in')
      return `${value} IN (${condition.values.map((one) => this.bind(storedValue(field, one))).join()})`;
    // Matching one long text can take a while, so the stop flag is checked for every row.
    if (condition.kind === 'like') return `(may_go_on() AND ${value} GLOB ${this.bind(globOf(condition.pattern))})`;
    if (condition.kind !== 'range') return `${value} NOT NULL`;
    const bounds = storedBounds(field, condition.bounds) as [keyof typeof SIGNS, FilterValue][];
    return `(${bounds.map(([name, other]) => `${value} ${SIGNS[name]} ${this.bind(other)}`).join(' AND ')})`;
  }
}

// Documents as the values that SQLite is given. The thread that writes is the slower one, so this is done for it.
import type { DocumentChange, FieldValue, IndexField, Scalar } from '../backend.ts';
import { fieldNumbers, filterValue, filterValues, isSearched, scalarsOf } from '../field-values.ts';
import { byShard } from '../time-series.ts';
import { documentTokens } from '../tokens.ts';
import { bound, hasColumn, hasItems, type Layout, type Shard } from './tables.ts';

export type Cell = ReturnType<typeof bound>;

/** Each list has as many entries for each document. Flat lists cross between threads far sooner than objects. */
export interface Cells {
  readonly count: number;
  /** The id, the JSON, and the columns. The JSON of a removal is null. */
  readonly rows: readonly Cell[];
  readonly words: readonly string[];
  readonly items: readonly (readonly Cell[])[];
}

/** FTS5's own tokenizer makes the same of plain ASCII as ours, and sooner. */
function wordsOf(value: FieldValue): string {
  const text = typeof value === 'string' ? value : scalarsOf(value).join(' ');
  return /[^ -~]|['+#]/.test(text) ? documentTokens(text).join(' ') : text;
}

export function cellsByShard(layout: Layout, documents: readonly DocumentChange[]): Map<Shard, Cells> {
  if (!layout.timeSeries) return new Map([[undefined, cellsOf(layout.fields, documents)]]);
  return new Map(Array.from(byShard(layout, documents), ([shard, own]) => [shard, cellsOf(layout.fields, own)]));
}

function cellsOf(fields: readonly IndexField[], documents: readonly DocumentChange[]): Cells {
  const [filtered, searched, listed] = [hasColumn, isSearched, hasItems].map((test) => fieldNumbers(fields, test));
  const [rows, words, items] = [[] as Cell[], [] as string[], [] as Cell[][]];
  for (const { id, values } of documents) {
    rows.push(id, values && JSON.stringify(values));
    for (const field of filtered!) {
      const value = (values?.[field] ?? null) as Scalar | null;
      rows.push(value === null ? null : bound(filterValue(fields[field]!, value)));
    }
    for (const field of searched!) words.push(wordsOf(values?.[field] ?? null));
    for (const field of listed!) items.push(filterValues(fields[field]!, values?.[field] ?? null).map(bound));
  }
  return { count: documents.length, rows, words, items };
}

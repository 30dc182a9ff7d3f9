// Turns documents into the values that SQLite is given. The main thread does it, because the writing thread is busier.
import type { DocumentChange, FieldValue, FilterValue, IndexField } from '../backend.ts';
import { fieldNumbers, filterValue, filterValues, isSearched, searchedText } from '../field-values.ts';
import { byShard } from '../time-series.ts';
import { documentTokens } from '../tokens.ts';
import { storedValue } from '../typed-values.ts';
import { bound, hasColumn, hasItems, isLostInBinding, type Layout, type Shard } from './tables.ts';

export type Cell = ReturnType<typeof bound>;

/** In each list every document has the same number of entries. Flat lists cross threads far faster than objects do. */
export interface Cells {
  readonly count: number;
  /** Each document has its id, its JSON and its columns here. The JSON of a removal is null. */
  readonly rows: readonly Cell[];
  readonly words: readonly string[];
  readonly items: readonly (readonly Cell[])[];
}

/** FTS5's own tokenizer splits plain ASCII just as ours does, and is faster. */
function wordsOf(text: string): string {
  return /[^ -~]|['+#]/.test(text) ? documentTokens(text).join(' ') : text;
}

function storedCell(field: IndexField, value: FilterValue): Cell {
  return isLostInBinding(value) ? String(value) : bound(storedValue(field, value));
}

function cellOf(field: IndexField, value: FieldValue): Cell {
  const single = typeof value === 'object' ? undefined : filterValue(field, value);
  return single === undefined ? null : storedCell(field, single);
}

function itemCellsOf(field: IndexField, value: FieldValue): Cell[] {
  return filterValues(field, value).map((item) => storedCell(field, item));
}

export function cellsByShard(layout: Layout, documents: readonly DocumentChange[]): Map<Shard, Cells> {
  if (!layout.timeSeries) return new Map([[undefined, cellsOf(layout.fields, documents)]]);
  return new Map(Array.from(byShard(layout, documents), ([shard, own]) => [shard, cellsOf(layout.fields, own)]));
}

function cellsOf(fields: readonly IndexField[], documents: readonly DocumentChange[]): Cells {
  const filtered = fieldNumbers(fields, hasColumn);
  const searched = fieldNumbers(fields, isSearched);
  const listed = fieldNumbers(fields, hasItems);
  const rows: Cell[] = [];
  const words: string[] = [];
  const items: Cell[][] = [];
  for (const { id, values } of documents) {
    rows.push(id, values && JSON.stringify(values));
    for (const field of filtered) rows.push(cellOf(fields[field]!, values?.[field] ?? null));
    for (const field of searched) words.push(wordsOf(searchedText(fields[field]!, values?.[field] ?? null)));
    for (const field of listed) items.push(itemCellsOf(fields[field]!, values?.[field] ?? null));
  }
  return { count: documents.length, rows, words, items };
}

// Writes a search as the engine's JSON, and reads the answer. Users' text is only ever a value in the JSON.

import { CALENDAR_MICROS } from '../../../sql/date-trunc.ts';
import type {
  BackendAnswer,
  BackendSearch,
  FilterValue,
  GenerationSpec,
  IndexField,
  StoredDocument,
} from '../backend.ts';
import { fieldNumbers, filterValue, fromObject, isSearched, scalarsOf } from '../field-values.ts';
import { conditionOf } from '../selection.ts';
import { hasKey, spellingIn } from '../typed-values.ts';
import type { Body } from './client.ts';
import { filtersOf } from './conditions.ts';
import { ALL_WORDS, exactAt, ID, wordsOf } from './mapping.ts';
import { sortKeysOf } from './sort.ts';

/** Lucene allows 1,024 clauses, and the words and filters need some. */
const RANKING_CLAUSES_MAX = 600;

function textClause(fields: readonly IndexField[], { text, words, isPrefix }: BackendSearch): object {
  const searched = fieldNumbers(fields, isSearched);
  const clauses = (field: string, count: number): object[] =>
    words
      .slice(0, count)
      .map((word, at) => ({ [isPrefix && at === words.length - 1 ? 'prefix' : 'term']: { [field]: word } }));
  const rankedCount = Math.floor(RANKING_CLAUSES_MAX / searched.length);
  const should = searched.map((number) => ({
    bool: { should: clauses(wordsOf(number), rankedCount), boost: fields[number]!.boost },
  }));
  const byOurWords = { bool: { filter: clauses(ALL_WORDS, words.length), should } };
  const analysed = fields.filter(({ analyzer }) => analyzer).map(({ path, boost = 1 }) => `${path}^${boost}`);
  if (analysed.length === 0) return byOurWords;
  const byAnalyzers = { multi_match: { query: text, fields: analysed, type: 'cross_fields', operator: 'and' } };
  return { bool: { should: [byOurWords, byAnalyzers] } };
}

export function searchBody(generation: GenerationSpec, query: BackendSearch): object {
  const { fields } = generation;
  const { words, filters, sort, facets, facetLimit, histogram } = query;
  const aggs: Record<string, object> = {};
  for (const [at, number] of facets.entries()) {
    const field = fields[number]!;
    // Longs are asked for as text, because JSON's numbers lose their last digits.
    const format = field.isWhole ? '0' : undefined;
    aggs[`facet${at}`] = {
      terms: { field: exactAt(fields, number), size: facetLimit, shard_size: 10 * facetLimit + 100, format },
      aggs: hasKey(field) ? { first: { top_hits: { size: 1, sort: [ID], _source: [field.path] } } } : undefined,
    };
  }
  if (histogram) {
    const { field, interval, timeZone } = histogram;
    const buckets = {
      date_histogram: {
        field: fields[field]!.path,
        calendar_interval: interval,
        time_zone: timeZone,
        min_doc_count: 1,
      },
    };
    aggs.histogram = { filter: { range: { [exactAt(fields, field)]: CALENDAR_MICROS } }, aggs: { buckets } };
  }
  const keys = sort.flatMap((key) => sortKeysOf(fields, { ...key, hasNullsFirst: false }));
  return {
    query: {
      bool: {
        must: words.length > 0 ? [textClause(fields, query)] : [],
        filter: filtersOf(generation, conditionOf(filters)),
      },
    },
    sort: [...keys, ...(words.length > 0 ? ['_score'] : []), ID],
    from: query.offset,
    size: query.limit,
    track_total_hits: true,
    aggs,
  };
}

/** The search must have been sorted by the id last. */
export function documentsIn(fields: readonly IndexField[], { hits }: Body): StoredDocument[] {
  return hits.hits.map(({ sort, _source }: Body) => ({ id: sort.at(-1), values: fromObject(fields, _source) }));
}

/** A key is spelled as in the first document that has it. */
function facetValueOf(field: IndexField, { key, key_as_string: text = key, first }: Body): FilterValue {
  if (!first) return filterValue(field, text)!;
  return spellingIn(field, scalarsOf(fromObject([field], first.hits.hits[0]._source)[0]!), key);
}

export function answerIn(
  fields: readonly IndexField[],
  { facets, histogram }: BackendSearch,
  body: Body,
): BackendAnswer {
  const buckets = (name: string): Body[] => body.aggregations[name].buckets;
  return {
    total: body.hits.total.value,
    hits: documentsIn(fields, body),
    facets: facets.map((field, at) =>
      buckets(`facet${at}`).map((bucket) => ({ value: facetValueOf(fields[field]!, bucket), count: bucket.doc_count })),
    ),
    histogram:
      histogram &&
      body.aggregations.histogram.buckets.buckets.map(({ key, doc_count: count }: Body) => ({ startMs: key, count })),
  };
}

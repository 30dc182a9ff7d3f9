// The names and the mapping of a generation in the engine. A document has the user's fields, which any client can
// query, and ours under `_evert`.
import { createHash } from 'node:crypto';
import { Names } from '../../../coordination/names.ts';
import type { DocumentChange, GenerationSpec, IndexField } from '../backend.ts';
import { fieldNumbers, filterValues, isSearched, searchedText, toObject } from '../field-values.ts';
import { formatOf } from '../format.ts';
import { RESULT_WINDOW_MAX } from '../limits.ts';
import { fieldAt, ID_FIELD } from '../selection.ts';
import { documentTokens } from '../tokens.ts';
import { hasKey, storedValue } from '../typed-values.ts';

/** The checkpoint is stored as a document. Its id cannot clash, because NUL is replaced in every other id. */
export const CHECKPOINT_ID = '\0checkpoint';
export const ID = '_evert.id';
export const ALL_WORDS = '_evert.words';
/** A real delete forgets its version, and a replay would bring the document back. So a marker takes its place. */
export const NOT_DELETED = { bool: { must_not: { term: { '_evert.deleted': true } } } };

const ID_BYTES_MAX = 512;
/** This is longer than any query's text, and short enough for a term in Lucene. */
export const TOKEN_LENGTH_MAX = 8000;
/** The most bytes of a term in Lucene. */
const KEY_LENGTH_MAX = 32_766;

export function aliasOf({ namespace, index }: Pick<GenerationSpec, 'namespace' | 'index'>): string {
  return new Names(namespace).topic(index).toLowerCase();
}

/** The names of an index's generations start with this. A user's pattern such as `ALIAS*` does not match them. */
export function stemOf({ namespace, index }: GenerationSpec): string {
  return aliasOf({ namespace, index: `evert.${index}.` });
}

/**
 * Writes go through an alias, so that a late write cannot create a dropped index again.
 * Reads go through another, which is added only when the generation is ready.
 */
export function namesOf(generation: GenerationSpec): Readonly<Record<'index' | 'writes' | 'reads', string>> {
  const index = `${stemOf(generation)}${generation.number}-${generation.id.slice(0, 8)}`;
  return { index, writes: `${index}.writes`, reads: `${index}.reads` };
}

export function shardNamesOf(generation: GenerationSpec, shard: number | '*'): ReturnType<typeof namesOf> {
  const { index, writes, reads } = namesOf(generation);
  return { index: `${index}.shard-${shard}`, writes: `${writes}-${shard}`, reads: `${reads}-${shard}` };
}

/** Lists the generation's own index or read alias and those of its shards, for the path of a request. */
export function allOf(generation: GenerationSpec, kind: 'index' | 'reads'): string {
  return [namesOf(generation), ...(generation.timeSeries ? [shardNamesOf(generation, '*')] : [])]
    .map((names) => names[kind])
    .join();
}

export const wordsOf = (field: number): string => `_evert.f${field}`;

export const arrayMarkOf = (field: number): string => `_evert.f${field}array`;

/** Names the field to filter, sort and count by. */
export function exactAt(fields: readonly IndexField[], number: number): string {
  return hasKey(fieldAt(fields, number)) ? `_evert.f${number}key` : spelledAt(fields, number);
}

/** Names the field that has the whole values. A time is also kept as a long, since dates lack microseconds. */
export function spelledAt(fields: readonly IndexField[], number: number): string {
  if (number === ID_FIELD) return ID;
  const { path, type } = fields[number]!;
  if (type === 'text') return `${path}.keyword`;
  return type === 'time' ? `_evert.f${number}` : path;
}

function ownMapping({ type, isWhole, analyzer }: IndexField): object {
  if (type === 'text')
    return { type, analyzer, fields: { keyword: { type: 'keyword', ignore_above: TOKEN_LENGTH_MAX } } };
  if (type === 'decimal') return { type: 'keyword' };
  if (type === 'number') return { type: isWhole ? 'long' : 'double', ignore_malformed: true };
  return type === 'time' ? { type: 'date', format: 'strict_date_optional_time', ignore_malformed: true } : { type };
}

export function templateOf({ fields, settings = {} }: Pick<GenerationSpec, 'fields' | 'settings'>): object {
  const tokens = { type: 'text', analyzer: 'evert', index_options: 'freqs' };
  const hidden: Record<string, object> = {};
  for (const [number, field] of fields.entries()) {
    if (field.type === 'time') hidden[`f${number}`] = { type: 'long' };
    if (isSearched(field)) hidden[`f${number}`] = { ...tokens, copy_to: ALL_WORDS };
    if (field.mayBeMany) hidden[`f${number}array`] = { type: 'boolean' };
    // A long text can still be searched. Any other value whose key is too long is refused, and counts as rejected.
    if (hasKey(field))
      hidden[`f${number}key`] = { type: 'keyword', ignore_above: isSearched(field) ? KEY_LENGTH_MAX : undefined };
  }
  const ours = {
    id: { type: 'keyword' },
    deleted: { type: 'boolean' },
    checkpoint: { type: 'object', enabled: false },
    words: { ...tokens, index_options: 'docs', norms: false },
    ...hidden,
  };
  return {
    settings: {
      ...settings,
      'index.max_result_window': RESULT_WINDOW_MAX + 1,
      'index.analysis.tokenizer.evert': { type: 'whitespace', max_token_length: TOKEN_LENGTH_MAX },
      'index.analysis.analyzer.evert': { type: 'custom', tokenizer: 'evert' },
    },
    mappings: {
      dynamic: 'strict',
      _meta: { evertFormat: formatOf(fields) },
      _source: { excludes: [ID, '_evert.f*'] },
      properties: {
        ...Object.fromEntries(fields.map((field) => [field.path, ownMapping(field)])),
        _evert: { properties: ours },
      },
    },
  };
}

/** The engine accepts neither an empty id nor a long one, so those are hashed. */
export function engineId(id: string): string {
  return id !== '' && Buffer.byteLength(id) <= ID_BYTES_MAX ? id : `\0${createHash('sha256').update(id).digest('hex')}`;
}

export function sourceWriter(
  fields: readonly IndexField[],
): (document: Pick<DocumentChange, 'id' | 'values'>) => string {
  const searched = fieldNumbers(fields, isSearched);
  const times = fieldNumbers(fields, ({ type }) => type === 'time');
  const keyed = fieldNumbers(fields, hasKey);
  const open = fieldNumbers(fields, ({ mayBeMany }) => mayBeMany === true);
  return ({ id, values }) => {
    if (!values) return '{"_evert":{"deleted":true}}';
    const ours: Record<string, unknown> = { id };
    for (const field of searched)
      ours[`f${field}`] = documentTokens(searchedText(fields[field]!, values[field]!)).join(' ');
    for (const field of times) ours[`f${field}`] = filterValues(fields[field]!, values[field]!).map(String);
    for (const field of keyed)
      ours[`f${field}key`] = filterValues(fields[field]!, values[field]!).map((one) =>
        storedValue(fields[field]!, one),
      );
    for (const field of open) if (Array.isArray(values[field])) ours[`f${field}array`] = true;
    return JSON.stringify({ ...toObject(fields, values), _evert: ours });
  };
}

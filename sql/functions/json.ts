// The operators and functions of `json` and `jsonb`.
import { fail } from '../../schema/incomputable.ts';
import { jsonAsText, jsonAt, jsonItem, jsonKind, jsonMember } from '../json-text.ts';
import { parseArray } from '../types/arrays.ts';
import { BASIC_TYPES } from '../types/basic.ts';
import { type Overload, type Overloads, overload } from './overload.ts';

const JSON_TYPES = ['jsonb', 'json'] as const;

function textsOf(array: string): readonly (string | null)[] {
  return (parseArray(array, BASIC_TYPES.text) ?? fail('a text is not a valid array')).items as (string | null)[];
}

/** Postgres stores a `jsonb` scalar as an array of one item, which shows here. */
function itemOf(type: 'json' | 'jsonb', json: string, index: bigint): string | null {
  const isScalar = type === 'jsonb' && !['array', 'object'].includes(jsonKind(json));
  return jsonItem(isScalar ? `[${json}]` : json, Number(index));
}

function givingText(extractions: readonly Overload[]): Overload[] {
  return extractions.map(({ takes, apply }) => ({
    takes,
    gives: BASIC_TYPES.text,
    apply: (...args) => jsonAsText(apply(...args) as string | null),
  }));
}

const byKey = JSON_TYPES.flatMap((type) => [
  overload([type, 'text'], type, jsonMember),
  overload([type, 'integer'], type, (json, index) => itemOf(type, json, index)),
]);
const byPath = JSON_TYPES.map((type) => overload([type, 'text[]'], type, (json, path) => jsonAt(json, textsOf(path))));

export const JSON_FUNCTIONS: Overloads = {
  '->': byKey,
  '->>': givingText(byKey),
  '#>': byPath,
  '#>>': givingText(byPath),
};

// The operators and functions of `json` and `jsonb`.
import type { Span } from '../../base/bytes.ts';
import { fail } from '../../schema/incomputable.ts';
import { cast, widensTo } from '../casts.ts';
import { jsonAsText, jsonAt, jsonItem, jsonKind, jsonMember, jsonParts } from '../json-text.ts';
import { elementsOf } from '../types/arrays.ts';
import { BASIC_TYPES } from '../types/basic.ts';
import { typeOf } from '../types/catalog.ts';
import { isString } from '../types/common.ts';
import { type Jsonb, jsonbObject, jsonbText, readJsonb } from '../types/jsonb.ts';
import type { Compiled, Value } from '../values.ts';
import { concatenated, contains, hasKey, jsonbMaker, withoutItem, withoutKeys } from './jsonb-values.ts';
import { type Generic, type Generics, OPERAND_TYPES, type Overload, type Overloads, overload } from './overload.ts';

const JSON_TYPES = ['jsonb', 'json'] as const;

const textsOf = (array: string): readonly (string | null)[] =>
  elementsOf(array, BASIC_TYPES.text).items as (string | null)[];
const keysOf = (array: string): string[] => textsOf(array).filter((key) => key !== null);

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

function arrayLength(json: string): bigint {
  return jsonKind(json) === 'array' ? BigInt(jsonParts(json).length) : fail('a JSON value is not an array');
}

function keyTest(quantifier: 'some' | 'every'): Overload {
  return overload(['jsonb', 'text[]'], 'boolean', (json, keys) => {
    const value = readJsonb(json);
    return keysOf(keys)[quantifier]((key) => hasKey(value, key));
  });
}

export const JSON_FUNCTIONS: Overloads = {
  '->': byKey,
  '->>': givingText(byKey),
  '#>': byPath,
  '#>>': givingText(byPath),
  '@>': [overload(['jsonb', 'jsonb'], 'boolean', (a, b) => contains(readJsonb(a), readJsonb(b)))],
  '<@': [overload(['jsonb', 'jsonb'], 'boolean', (a, b) => contains(readJsonb(b), readJsonb(a)))],
  '?': [overload(['jsonb', 'text'], 'boolean', (json, key) => hasKey(readJsonb(json), key))],
  '?|': [keyTest('some')],
  '?&': [keyTest('every')],
  '||': [overload(['jsonb', 'jsonb'], 'jsonb', (a, b) => jsonbText(concatenated(readJsonb(a), readJsonb(b))))],
  '-': [
    overload(['jsonb', 'text'], 'jsonb', (json, key) => jsonbText(withoutKeys(readJsonb(json), [key]))),
    overload(['jsonb', 'integer'], 'jsonb', (json, index) => jsonbText(withoutItem(readJsonb(json), Number(index)))),
    overload(['jsonb', 'text[]'], 'jsonb', (json, keys) => jsonbText(withoutKeys(readJsonb(json), keysOf(keys)))),
  ],
  jsonb_typeof: [overload(['jsonb'], 'text', jsonKind)],
  json_typeof: [overload(['json'], 'text', jsonKind)],
  jsonb_array_length: [overload(['jsonb'], 'integer', arrayLength)],
  json_array_length: [overload(['json'], 'integer', arrayLength)],
};

const isText = (arg: Compiled): boolean => isString(typeOf(arg));

/** Makes a function that takes JSON, and then the keys of a path one by one. */
function extraction(type: 'json' | 'jsonb', gives: 'json' | 'jsonb' | 'text', isKey = isText): Generic {
  const build = ([operand, ...path]: readonly Compiled[]): Compiled => {
    const source = cast(operand!, OPERAND_TYPES[type]);
    const steps = path.map((step) => cast(step, 'text'));
    const evaluate = (body: Span): Value => {
      const json = source.evaluate(body) as string | null;
      const keys = steps.map((step) => step.evaluate(body) as string | null);
      const found = json && jsonAt(json, keys);
      return gives === 'text' ? jsonAsText(found) : found;
    };
    return { type: 'text', dataType: OPERAND_TYPES[gives], evaluate };
  };
  return {
    usage: `(${type}, text, …)`,
    accepts: ([json, ...path]) =>
      path.length > 0 && [type, 'unknown'].includes(typeOf(json!).name) && path.every(isKey),
    build,
  };
}

/** `combine` is given the arguments' values, and each of them as JSON. */
function building(
  args: readonly Compiled[],
  combine: (items: Jsonb[], values: Value[]) => Jsonb | undefined,
): Compiled {
  const makers = args.map((arg) => jsonbMaker(typeOf(arg)));
  const evaluate = (body: Span): Value => {
    const values = args.map((arg) => arg.evaluate(body));
    const items = values.map((value, at) => makers[at]!(value));
    const result = combine(items, values);
    return result === undefined ? null : jsonbText(result);
  };
  return { type: 'text', dataType: OPERAND_TYPES.jsonb, evaluate };
}

function objectOf(items: Jsonb[]): Jsonb {
  const keyAt = (at: number): string => (items[at] as string | null) ?? fail('the key of a JSON object is null');
  return jsonbObject(items.flatMap((item, at) => (at % 2 === 1 ? [[keyAt(at - 1), item] as const] : [])));
}

export const JSON_GENERICS: Generics = {
  '[]': extraction('jsonb', 'jsonb', (key) => isText(key) || widensTo(key.type, 'integer')),
  jsonb_extract_path: extraction('jsonb', 'jsonb'),
  jsonb_extract_path_text: extraction('jsonb', 'text'),
  json_extract_path: extraction('json', 'json'),
  json_extract_path_text: extraction('json', 'text'),
  to_jsonb: {
    usage: 'one value',
    accepts: (args) => args.length === 1,
    build: (args) => building(args, ([item], [value]) => (value === null ? undefined : item)),
  },
  jsonb_build_array: { usage: 'any values', accepts: () => true, build: (args) => building(args, (items) => items) },
  jsonb_build_object: {
    usage: 'pairs of a text and a value',
    accepts: (args) => args.length % 2 === 0 && args.every((arg, at) => at % 2 === 1 || isText(arg)),
    build: (args) => building(args, objectOf),
  },
};

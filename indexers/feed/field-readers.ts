// Reads the fields that an index uses from the bytes of records with one schema, and decodes nothing else.
import type { Span } from '../../base/bytes.ts';
import { EvertError, hasCode } from '../../base/errors.ts';
import { fail } from '../../schema/incomputable.ts';
import { timestampFormatOf } from '../../schema/instants.ts';
import type { RecordLayout } from '../../schema/layout.ts';
import { Schema } from '../../schema/schema.ts';
import { type Json, type JsonObject, jsonWriter } from '../../schema/to-json.ts';
import { type AvroType, describeType, type FieldPath, withoutNull } from '../../schema/types.ts';
import { compile } from '../../sql/compile.ts';
import { asCondition } from '../../sql/logic.ts';
import { findPath } from '../../sql/paths.ts';
import type { Expression } from '../../sql/tree.ts';
import { parseArray } from '../../sql/types/arrays.ts';
import { BASIC_TYPES } from '../../sql/types/basic.ts';
import { typeOfAvro } from '../../sql/types/catalog.ts';
import { type Jsonb, parseJsonb } from '../../sql/types/jsonb.ts';
import type { FieldValue, IndexField, Scalar } from '../backends/backend.ts';
import { ownValue, pluck } from '../backends/field-values.ts';
import { canIndex, sourcePathOf } from './definition.ts';
import { arrayIn, type FoundValues, findValues } from './field-paths.ts';
import { fitJson, fitValue, timeOfMs } from './fit-values.ts';

/** It throws an Incomputable for a value that does not fit the field. */
export type FieldReader = (body: Span) => FieldValue;

/** Gives undefined for a field that the schema lacks, as it does in records from before the field was added. */
export function ifPresent<Found>(find: () => Found): Found | undefined {
  try {
    return find();
  } catch (error) {
    if (hasCode(error, 'BAD_SCHEMA')) return undefined;
    throw error;
  }
}

function jsonReader(layout: RecordLayout, field: FieldPath): (body: Span) => Json {
  const { type } = field;
  const find = layout.finder(field);
  if (type.type === 'string') {
    return (body) => {
      const at = find(body);
      const length = at?.takeVarint() ?? 0;
      return at?.buffer.toString('utf8', at.start, at.start + length) ?? null;
    };
  }
  const single = Schema.of({ type: 'record', name: 'evert.IndexedValue', fields: [{ name: 'value', type }] });
  const toJson = jsonWriter(type);
  return (body) => {
    const at = find(body);
    return at && toJson(single.decode(at).value);
  };
}

/** Gives the elements in Postgres's text of an array, each as it would be in the array's other branch. */
function elementsOf(text: string, type: AvroType): Json[] {
  const element = type.type === 'string' ? BASIC_TYPES.text : typeOfAvro(type);
  const array = element?.parse ? parseArray(text, element) : undefined;
  const toJson = jsonWriter(type);
  return (array ?? fail('is not a valid array')).items.map((item) => {
    if (item === null) return null;
    if (type.type === 'bytes') return toJson(Buffer.from((item as string).slice(2), 'hex'));
    return toJson(type.type === 'int' ? Number(item) : item);
  });
}

/** Gives the scalars at a path within a value, through any arrays on the way. */
function scalarsAt(declared: AvroType, json: Json | undefined, names: readonly string[]): Scalar[] {
  if (json === null || json === undefined) return [];
  const type = withoutNull(declared);
  const array = arrayIn(type);
  if (array) {
    const items = typeof json === 'string' ? elementsOf(json, withoutNull(array.items)) : json;
    return [items].flat().flatMap((item) => scalarsAt(array.items, item, names));
  }
  const [name, ...rest] = names;
  if (name === undefined) return [json as Scalar];
  const inner = type.type === 'record' ? type.fields.find((field) => field.name === name)!.type : undefined;
  return scalarsAt(type.type === 'map' ? type.values : inner!, ownValue(json as JsonObject, name), rest);
}

let lastParsed: { readonly text: string; readonly value: Jsonb | undefined } | undefined;

/** The last text is remembered, because an index often has several fields within one column. */
function parsed(text: string): Jsonb {
  if (lastParsed?.text !== text) lastParsed = { text, value: parseJsonb(text) };
  return lastParsed.value === undefined ? fail('lies within a text that is not JSON') : lastParsed.value;
}

/** In an array, a key of digits is a position, and any other key is looked up in each item. */
function jsonValueAt(field: IndexField, json: Jsonb | undefined, keys: readonly string[]): FieldValue {
  if (json === null || json === undefined) return null;
  const [key, ...rest] = keys;
  if (Array.isArray(json)) {
    if (key !== undefined && /^\d+$/.test(key)) return jsonValueAt(field, json[Number(key)], rest);
    const items = json.flatMap((item) => jsonValueAt(field, item, keys) ?? []);
    return items.length > 0 ? items : null;
  }
  if (key === undefined) return fitJson(field, json);
  return json instanceof Map ? jsonValueAt(field, json.get(key), rest) : null;
}

function fitterOf(field: IndexField, { type, jsonKeys }: FoundValues): (value: Scalar) => FieldValue {
  if (jsonKeys.length > 0) {
    return (text) => {
      const value = jsonValueAt(field, parsed(text as string), jsonKeys);
      const fits = field.isMany || field.mayBeMany || !Array.isArray(value);
      return fits ? value : fail(`is a JSON array, and the field is a single ${field.type}`);
    };
  }
  const isPlainMs = field.type === 'time' && type.type === 'long' && !timestampFormatOf(type);
  const convert = isPlainMs ? timeOfMs : (value: Scalar): Scalar => value;
  return field.isChecked && !field.isWhole ? (value) => fitValue(field, convert(value)) : convert;
}

export function fieldReader(layout: RecordLayout, field: IndexField): FieldReader {
  const { type: as, isMany = false, isInner = false } = field;
  const path = sourcePathOf(field);
  const found = ifPresent(() => findValues(layout.record, path, '', isInner));
  if (!found || (found.isInner && !isInner)) return () => (isMany ? [] : null);
  if (!canIndex(found, as) || (found.isMany && !isMany)) {
    const problem = `its ${path} is ${found.isMany ? 'an array of' : 'of type'} ${describeType(found.type)}, not ${as}`;
    throw new EvertError('BAD_SCHEMA', problem, 'Rebuild the index.');
  }
  const { head } = found;
  const read = jsonReader(layout, head);
  const rest = found.names.slice(head.names.length);
  const fit = fitterOf(field, found);
  if (isMany) {
    // A generation of the first release holds the text of an array as one value.
    const scalarsIn = (json: Json): Scalar[] =>
      field.isChecked ? scalarsAt(head.type, json, rest) : pluck(json, rest);
    return (body) => scalarsIn(read(body)).flatMap((value) => fit(value) ?? []);
  }
  return (body) => {
    const value = rest.length === 0 ? (read(body) as Scalar | null) : scalarsAt(head.type, read(body), rest)[0];
    return value === null || value === undefined ? null : fit(value);
  };
}

/** A field that the record's schema lacks counts as null. */
export function conditionReader(layout: RecordLayout, where: Expression): (body: Span) => boolean {
  const fit = (node: Expression): Expression => {
    if (node.kind === 'call') return { ...node, args: node.args.map(fit) };
    if (node.kind === 'cast') return { ...node, operand: fit(node.operand) };
    const isLacking = node.kind === 'field' && !ifPresent(() => findPath(layout.record, node.path, ''));
    return isLacking ? { kind: 'literal', type: 'unknown', text: null } : node;
  };
  const { evaluate } = asCondition('WHERE', compile(fit(where), layout));
  return (body) => evaluate(body) === true;
}

// Reads the fields that an index uses from the bytes of records with one schema, and decodes nothing else.
import type { Span } from '../../base/bytes.ts';
import { EvertError, hasCode } from '../../base/errors.ts';
import { formatTimestamp, timestampFormatOf } from '../../schema/instants.ts';
import type { RecordLayout } from '../../schema/layout.ts';
import { Schema } from '../../schema/schema.ts';
import { type Json, jsonWriter } from '../../schema/to-json.ts';
import { describeType, type FieldPath, findField } from '../../schema/types.ts';
import { compile } from '../../sql/compile.ts';
import { asCondition } from '../../sql/logic.ts';
import type { Expression } from '../../sql/tree.ts';
import type { FieldValue, IndexField, Scalar } from '../backends/backend.ts';
import { pluck } from '../backends/field-values.ts';
import { canIndex, findValues } from './definition.ts';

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

export function fieldReader(layout: RecordLayout, { path, type: as, isMany = false }: IndexField): FieldReader {
  const found = ifPresent(() => findValues(layout.record, path, ''));
  if (!found) return () => (isMany ? [] : null);
  const { type, names } = found;
  if (!canIndex(type, as) || (found.isMany && !isMany)) {
    const problem = `its ${path} is ${found.isMany ? 'an array of' : 'of type'} ${describeType(type)}, not ${as}`;
    throw new EvertError('BAD_SCHEMA', problem, 'Rebuild the index.');
  }
  const isPlainMs = as === 'time' && type.type === 'long' && !timestampFormatOf(type);
  const fromMs = (ms: Json): Scalar =>
    /^-?\d+$/.test(String(ms)) ? formatTimestamp(BigInt(ms as string), { digits: 3, local: false }) : String(ms);
  if (!isMany) {
    const read = jsonReader(layout, found);
    if (!isPlainMs) return read as FieldReader;
    return (body) => {
      const ms = read(body);
      return ms === null ? null : fromMs(ms);
    };
  }
  const read = jsonReader(layout, findField(layout.record, names[0]!, ''));
  const inner = names.slice(1);
  return isPlainMs ? (body) => pluck(read(body), inner).map(fromMs) : (body) => pluck(read(body), inner);
}

/** A field that the record's schema lacks counts as null. */
export function conditionReader(layout: RecordLayout, where: Expression): (body: Span) => boolean {
  const fit = (node: Expression): Expression => {
    if (node.kind === 'call') return { ...node, args: node.args.map(fit) };
    if (node.kind === 'cast') return { ...node, operand: fit(node.operand) };
    const isLacking = node.kind === 'field' && !ifPresent(() => findField(layout.record, node.path.join('.'), ''));
    return isLacking ? { kind: 'literal', type: 'unknown', text: null } : node;
  };
  const { evaluate } = asCondition('WHERE', compile(fit(where), layout));
  return (body) => evaluate(body) === true;
}

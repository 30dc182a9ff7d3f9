// The type in which Evert holds a row of Debezium's. Where SQL could not compute with Debezium's own form of a column,
// such as a timestamp in a string, the column gets the form that Evert's connector would give it.
import { isVariableScaleDecimal, logicalConverter, timeUnitOf } from '../logical-values.ts';
import type { AvroType, Field, RecordType } from '../types.ts';
import { ISO_DATE, ISO_TIME, ISO_TIMESTAMP, ZONED_TIMESTAMP } from './connect-types.ts';

const TIME: AvroType = { type: 'string', postgres: { name: 'time' } };
const NUMERIC: AvroType = { type: 'string', postgres: { name: 'numeric' } };
const HELD_AS: ReadonlyMap<string | undefined, AvroType> = new Map<string, AvroType>([
  [ZONED_TIMESTAMP, { type: 'long', logicalType: 'timestamp-micros' }],
  [ISO_TIMESTAMP, { type: 'long', logicalType: 'local-timestamp-micros' }],
  [ISO_DATE, { type: 'int', logicalType: 'date' }],
  [ISO_TIME, TIME],
]);

function heldAs(type: AvroType): AvroType {
  if (type.type === 'array') return { ...type, items: heldAs(type.items) };
  // A union of more types could end up with two strings, which Avro does not allow.
  if (type.type === 'union' && type.branches.length === 2 && type.branches.some((branch) => branch.type === 'null'))
    return { ...type, branches: type.branches.map(heldAs) };
  if (isVariableScaleDecimal(type)) return NUMERIC;
  if (type.connectName !== undefined && timeUnitOf(type)) return TIME;
  return HELD_AS.get(type.connectName) ?? type;
}

/** Gives undefined for a default that the new type cannot have, such as a long with more digits than JSON holds. */
function convertedDefault({ type, default: value }: Field): unknown {
  if (value === undefined || value === null) return value;
  const from = type.type === 'union' ? type.branches.find((branch) => branch.type !== 'null')! : type;
  if (from.type === 'record' || from.type === 'array') return undefined;
  try {
    const converted = logicalConverter(from, heldAs(from))?.(value);
    if (typeof converted !== 'bigint') return converted;
    return Number.isSafeInteger(Number(converted)) ? Number(converted) : undefined;
  } catch {
    return undefined;
  }
}

/** Gives the field itself if it needs no other form. */
export function heldField(field: Field): Field {
  const type = heldAs(field.type);
  return JSON.stringify(type) === JSON.stringify(field.type)
    ? field
    : { ...field, type, default: convertedDefault(field) };
}

export function needsOtherForms({ fields }: RecordType): boolean {
  return fields.some((field) => heldField(field) !== field);
}

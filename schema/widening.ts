// An int and a long have the same bytes in Avro, and the same text as a key. So stored state outlives that widening.

import { fieldAt, mapRecord } from './lost-fields.ts';
import { type AvroType, formatType, type RecordType, withoutNull } from './types.ts';

/** Avro reads each of these as any that comes after it. */
const NUMBERS = ['int', 'long', 'float', 'double'] as const;
export type NumberType = (typeof NUMBERS)[number];

/** Gives the type of a field that is a plain number, or null. */
export function numberTypeOf(field: AvroType): NumberType | undefined {
  const { type, logicalType } = withoutNull(field);
  return logicalType ? undefined : NUMBERS.find((number) => number === type);
}

export function isWider(a: NumberType | undefined, b: NumberType | undefined): boolean {
  return a !== undefined && b !== undefined && NUMBERS.indexOf(a) > NUMBERS.indexOf(b);
}

/** Gives the record with another type for each number for which `choose` gives one. */
export function withNumberTypes(
  record: RecordType,
  choose: (own: NumberType, path: readonly string[]) => NumberType | undefined,
): RecordType {
  return mapRecord(record, (field, path) => {
    const own = numberTypeOf(field.type);
    const type = own && choose(own, path);
    if (!type || type === own) return field;
    if (field.type.type !== 'union') return { ...field, type: { type } };
    const branches = field.type.branches.map((branch): AvroType => (branch.type === 'null' ? branch : { type }));
    return { ...field, type: { type: 'union', branches } };
  });
}

/** Gives `kept` with a long wherever it has an int and `present` has a long. */
export function withPresentLongs(kept: RecordType, present: RecordType): RecordType {
  return withNumberTypes(kept, (own, path) => {
    const field = fieldAt(present, path);
    return own === 'int' && field && numberTypeOf(field.type) === 'long' ? 'long' : undefined;
  });
}

export function differOnlyInIntegers(a: RecordType, b: RecordType): boolean {
  const widest = (record: RecordType): string =>
    formatType(withNumberTypes(record, (own) => (own === 'int' ? 'long' : own)));
  return widest(a) === widest(b);
}

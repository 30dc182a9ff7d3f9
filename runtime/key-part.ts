import type { KeyPart } from '../coordination/cuts.ts';
import { keyKindOf, keySource } from '../schema/keys/key-text.ts';
import type { RecordType } from '../schema/types.ts';
import { findField } from '../schema/types.ts';
/** Describes a field of a record as one part of a table's key. It throws if the field's type cannot be a key. */
export function keyPartOf(record: RecordType, path: string, owner: string): KeyPart {
  const { names, type } = keySource(findField(record, path, owner)).field;
  return { field: names.join('.'), kind: keyKindOf(type) };
}

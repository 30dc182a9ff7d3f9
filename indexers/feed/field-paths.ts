// A field's path may lead through records, arrays and maps, and end within JSON.
import { EvertError } from '../../base/errors.ts';
import {
  type AvroType,
  type Field,
  type FieldPath,
  findField,
  matchField,
  type RecordType,
  withoutNull,
} from '../../schema/types.ts';
import { isJson } from '../backends/field-values.ts';

/** `names` and `type` lead as far as the Avro schema does. The type is that of the innermost items of any arrays. */
export interface FoundValues extends FieldPath {
  /** The start of the path, up to the first field that is not a record. */
  readonly head: FieldPath;
  /** The steps after `names`, which lie within JSON. */
  readonly jsonKeys: readonly string[];
  /** The whole path, with each column's own name. */
  readonly columns: readonly string[];
  readonly isMany: boolean;
  /** Whether the path leads into JSON or a map. */
  readonly isInner: boolean;
  /** Whether it leads through a captured array, which is Postgres's text if it has several dimensions or other bounds. */
  readonly mayBeArrayText: boolean;
}

export function arrayIn(type: AvroType): Extract<AvroType, { type: 'array' }> | undefined {
  return (type.type === 'union' ? type.branches : [type]).find((branch) => branch.type === 'array');
}

export function hasArrayText(type: AvroType): boolean {
  return type.type === 'union' && arrayIn(type) !== undefined && type.branches.some(({ type }) => type === 'string');
}

function innermost(type: AvroType): AvroType {
  const array = arrayIn(type);
  return array ? innermost(array.items) : withoutNull(type);
}

/** A column's name may have dots, and then takes several steps. */
function takeField(record: RecordType, steps: string[], within: string): Field {
  for (let count = 1; count <= steps.length; count++) {
    const field = matchField(record, steps.slice(0, count).join('.'));
    const isEnd = field && !['record', 'map'].includes(innermost(field.type).type);
    if (!field || (isEnd && count < steps.length && matchField(record, steps.join('.')))) continue;
    steps.splice(0, count);
    return field;
  }
  const { names } = findField(record, steps.shift()!, within);
  return record.fields.find(({ name }) => name === names[0])!;
}

/** `takesAnyJson` is for records from before their schema had the types, in which a `jsonb` is a plain string. */
export function findValues(record: RecordType, path: string, owner: string, takesAnyJson = false): FoundValues {
  const steps = path.split('.');
  const names: string[] = [];
  const columns: string[] = [];
  const passed: AvroType[] = [];
  let type: AvroType = record;
  let isInner = false;
  while (steps.length > 0 && !(type.type === 'string' && (takesAnyJson || isJson(type.postgres)))) {
    const within = [owner, ...names].join('.');
    if (type.type !== 'record' && type.type !== 'map')
      throw new EvertError('BAD_SCHEMA', `${within} has no fields, so no "${steps[0]}"`, `Write "${names.join('.')}".`);
    const field: Field =
      type.type === 'map' ? { name: steps.shift()!, type: type.values } : takeField(type, steps, within);
    isInner ||= type.type === 'map';
    names.push(field.name);
    columns.push(field.column ?? field.name);
    passed.push(withoutNull(field.type));
    type = innermost(field.type);
  }
  const headIndex = passed.findIndex((each, at) => each.type !== 'record' || at === passed.length - 1);
  return {
    names,
    type,
    head: { names: names.slice(0, headIndex + 1), type: passed[headIndex]! },
    jsonKeys: steps,
    columns: [...columns, ...steps],
    isMany: passed.some(arrayIn),
    isInner: isInner || steps.length > 0,
    mayBeArrayText: passed.some(hasArrayText),
  };
}

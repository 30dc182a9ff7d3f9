// A dotted name may go on past a field, into the keys of a `json`, a `jsonb` or an Avro map, as in `attrs.color`.
import { Span } from '../base/bytes.ts';
import { EvertError } from '../base/errors.ts';
import { narrowToBytes, RecordLayout } from '../schema/layout.ts';
import { type AvroType, type FieldPath, findField, type RecordType } from '../schema/types.ts';
import { jsonAsText, jsonAt } from './json-text.ts';
import { unsupported } from './tree.ts';
import { typeOfAvro } from './types/catalog.ts';
import type { Compiled } from './values.ts';

export interface ValuePath {
  /** The part of the path that is a field. */
  readonly field: FieldPath;
  /** The rest of the path, which is empty for a plain field. Keys are matched in their exact letter case. */
  readonly keys: readonly string[];
  /** The whole path, with the field spelled as in the schema. */
  readonly names: readonly string[];
}

function isJson({ type, postgres }: AvroType): boolean {
  return type === 'string' && postgres?.kind === undefined && ['json', 'jsonb'].includes(postgres?.name ?? '');
}

function fieldIfAny(record: RecordType, steps: readonly string[]): FieldPath | undefined {
  try {
    return findField(record, steps.join('.'), '');
  } catch (error) {
    if (error instanceof EvertError) return undefined;
    throw error;
  }
}

/** Works as `findField` does, and also accepts a path that goes on into JSON or a map. */
export function findPath(record: RecordType, path: string | readonly string[], owner: string): ValuePath {
  const steps = typeof path === 'string' ? path.split('.') : path;
  for (let count = steps.length; count > 0; count--) {
    const field = fieldIfAny(record, steps.slice(0, count));
    if (!field) continue;
    const keys = steps.slice(count);
    if (keys.length > 0 && !isJson(field.type) && field.type.type !== 'map') break;
    return { field, keys, names: [...field.names, ...keys] };
  }
  const field = findField(record, steps.join('.'), owner);
  return { field, keys: [], names: field.names };
}

/**
 * Makes the reader of the value at a path, in the record that the layout last located. A missing row or key gives null.
 * A map's value has its own type. A value within JSON is text, as `#>>` gives it, or else JSON, as `#>` does.
 */
export function compilePath(path: ValuePath, layout: RecordLayout, inJson: 'text' | 'json' = 'text'): Compiled {
  const { field, keys } = path;
  if (field.type.type === 'map' && keys.length > 0) return mapValue(path, field.type.values, layout, inJson);
  const dataType = typeOfAvro(field.type);
  if (!dataType) throw unsupported(`computing with ${field.names.join('.')}, which has several types,`);
  const { read } = dataType;
  const find = layout.finder(field);
  if (keys.length === 0) {
    return {
      type: dataType.sql,
      dataType,
      isCapturedAsText: field.type.type === 'string' && field.type.postgres !== undefined && dataType.sql !== 'uuid',
      evaluate: (body) => {
        const at = find(body);
        return at && read(at);
      },
    };
  }
  const evaluate = (body: Span): string | null => {
    const at = find(body);
    return at && jsonAt(read(at) as string, keys);
  };
  if (inJson === 'json') return { type: 'text', dataType, evaluate };
  return { type: 'text', evaluate: (body) => jsonAsText(evaluate(body)) };
}

const recordOf = (name: string, type: AvroType): RecordType => ({ type: 'record', name, fields: [{ name, type }] });

function mapValue(path: ValuePath, values: AvroType, layout: RecordLayout, inJson: 'text' | 'json'): Compiled {
  const [key, ...rest] = path.keys;
  // A value is read as the only field of a record. A layout finds its first field without locating the record.
  const entry = recordOf(key!, values);
  const value = compilePath(
    findPath(entry, [key!, ...rest], path.field.names.join('.')),
    new RecordLayout(entry),
    inJson,
  );
  const slice = new RecordLayout(recordOf('entry', entry)).slicer({ names: ['entry'], type: entry });
  const find = layout.finder(path.field);
  const wanted = Buffer.from(key!);
  const found = new Span();
  const evaluate: Compiled['evaluate'] = (body) => {
    const at = find(body);
    if (!at) return null;
    const { buffer, end } = at;
    let isFound = false;
    for (let count = at.takeVarint(); count !== 0; count = at.takeVarint()) {
      // A negative count is followed by the block's size in bytes.
      if (count < 0) at.takeVarint();
      for (let left = Math.abs(count); left > 0; left--) {
        narrowToBytes(at);
        const isWanted = wanted.compare(buffer, at.start, at.end) === 0;
        const bytes = slice(at.point(buffer, at.end, end))!;
        if (isWanted) found.point(buffer, bytes.start, bytes.end);
        isFound ||= isWanted;
        at.point(buffer, bytes.end, end);
      }
    }
    return isFound ? value.evaluate(found) : null;
  };
  return { type: value.type, dataType: value.dataType, evaluate };
}

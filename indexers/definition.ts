import type { IndexConfig } from '../config/config.ts';
import type { FieldType } from '../config/file-format.ts';
import { clockOf, isDate } from '../schema/instants.ts';
import { type AvroType, describeType, findField, type RecordType } from '../schema/types.ts';

export interface IndexField {
  /** As the schema spells it. */
  readonly path: string;
  readonly type: FieldType;
}

/** All that decides what a generation holds. It is frozen when the generation is made. */
export interface Definition {
  readonly topic: string;
  /** A table's documents go by their key, a join's and a change's by the event's id, and a stream's by `idField` or position. */
  readonly kind: 'table' | 'stream' | 'join';
  readonly idField?: string;
  /** For a stream of JSON, the Avro schema that its events are read by. */
  readonly jsonSchema?: string;
  /** For a table of another deployment, whose registry has its schemas. */
  readonly namespace?: string;
  readonly fields: readonly IndexField[];
}

export function canIndex(source: AvroType, as: FieldType): boolean {
  const isTime = clockOf(source) !== undefined || isDate(source);
  switch (as) {
    case 'text':
    case 'keyword':
      return !['record', 'array', 'map', 'union', 'null'].includes(source.type);
    case 'boolean':
      return source.type === 'boolean';
    case 'time':
      return isTime || (source.type === 'long' && !source.logicalType);
    case 'number':
      // Postgres's numeric arrives as a string.
      return (
        source.logicalType === 'decimal' ||
        (!isTime && ['int', 'long', 'float', 'double', 'string'].includes(source.type))
      );
  }
}

export function defineIndex({ from, fields, place }: IndexConfig, record: RecordType, namespace?: string): Definition {
  const paths = new Set<string>();
  const resolved = fields.map(({ path, type }): IndexField => {
    const at = place.at('fields', path);
    const found = at.check(() => findField(record, path, from.name));
    if (!canIndex(found.type, type)) {
      const fix = found.type.type === 'record' ? `Name one of its fields, as ${path}.FIELD.` : 'Choose another type.';
      throw at.error(`${path} is of type ${describeType(found.type)}, which cannot be indexed as ${type}`, fix);
    }
    const spelled = found.names.join('.');
    if (paths.has(spelled)) throw at.error(`${spelled} is given twice`, 'Keep one of them.');
    paths.add(spelled);
    return { path: spelled, type };
  });
  const id = from.kind === 'stream' ? from.id : undefined;
  return {
    topic: from.topic,
    kind: from.kind === 'changes' ? 'join' : from.kind,
    ...(id && { idField: id.names.join('.') }),
    ...(from.kind === 'stream' && from.format === 'json' && { jsonSchema: from.schema.text }),
    ...(namespace !== undefined && { namespace }),
    fields: resolved,
  };
}

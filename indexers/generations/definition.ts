import { EvertError } from '../../base/errors.ts';
import type { IndexConfig } from '../../config/config.ts';
import type { FieldType } from '../../config/file-format.ts';
import { holdsRows } from '../../config/graph.ts';
import { clockOf, isDate } from '../../schema/instants.ts';
import { RecordLayout } from '../../schema/layout.ts';
import type { JsonObject } from '../../schema/to-json.ts';
import {
  type AvroType,
  describeType,
  type FieldPath,
  findField,
  type RecordType,
  withoutNull,
} from '../../schema/types.ts';
import { compile } from '../../sql/compile.ts';
import { asCondition } from '../../sql/logic.ts';
import { type Expression, mapFields } from '../../sql/tree.ts';
import type { IndexField, TimeSeries } from '../backends/backend.ts';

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
  /** Their paths are spelled as in the schema, and so are those in `where`. */
  readonly fields: readonly IndexField[];
  readonly where?: Expression;
  /** A name in the config, so that no address or secret is stored. SQLite, if there is none. */
  readonly backend?: string;
  readonly settings?: JsonObject;
  readonly timeSeries?: TimeSeries;
}

export function canIndex(source: AvroType, as: FieldType): boolean {
  const isTime = clockOf(source) !== undefined || isDate(source);
  switch (as) {
    case 'text':
    case 'keyword':
      return !['record', 'map', 'union', 'null'].includes(source.type);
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

/** What an array holds, at any depth. A captured array is a union of one with its text. */
function itemsOf(type: AvroType): AvroType | undefined {
  const array = (type.type === 'union' ? type.branches : [type]).find((branch) => branch.type === 'array');
  return array && (itemsOf(array.items) ?? withoutNull(array.items));
}

/** As `findField`, but a path may lead through arrays. */
export function findValues(record: RecordType, path: string, owner: string): FieldPath & { isMany: boolean } {
  let found = { names: [] as string[], type: record as AvroType, isMany: false };
  for (const word of path.split('.')) {
    const within = [owner, ...found.names].join('.');
    if (found.type.type !== 'record')
      throw new EvertError(
        'BAD_SCHEMA',
        `${within} has no fields, so no "${word}"`,
        `Write "${found.names.join('.')}".`,
      );
    const { names, type } = findField(found.type, word, within);
    const items = itemsOf(type);
    found = { names: [...found.names, ...names], type: items ?? type, isMany: found.isMany || items !== undefined };
  }
  return found;
}

function timeSeriesOf(
  { timeSeries, fields, place }: IndexConfig,
  resolved: readonly IndexField[],
): TimeSeries | undefined {
  if (!timeSeries) return undefined;
  const { time, shardMs, retentionMs } = timeSeries;
  const field = fields.findIndex(({ path }) => path === time);
  if (!resolved[field]!.isMany) return { field, shardMs, retentionMs };
  throw place.at('timeSeries', 'time').error(`${time} holds arrays`, 'Name a field with one time for each event.');
}

export function defineIndex(config: IndexConfig, record: RecordType, namespace?: string): Definition {
  const { from, fields, place, backend, settings } = config;
  const paths = new Set<string>();
  const resolved = fields.map((field): IndexField => {
    const { path, type } = field;
    const at = place.at('fields', path);
    const found = at.check(() => findValues(record, path, from.name));
    if (!canIndex(found.type, type)) {
      const fix = found.type.type === 'record' ? `Name one of its fields, as ${path}.FIELD.` : 'Choose another type.';
      throw at.error(`${path} is of type ${describeType(found.type)}, which cannot be indexed as ${type}`, fix);
    }
    const spelled = found.names.join('.');
    if (paths.has(spelled)) throw at.error(`${spelled} is given twice`, 'Keep one of them.');
    paths.add(spelled);
    const isWhole = type === 'number' && ['int', 'long'].includes(found.type.type);
    return { ...field, path: spelled, isMany: found.isMany || undefined, isWhole: isWhole || undefined };
  });
  const where = place.at('where').check(() => {
    const spelled =
      config.where && mapFields(config.where, (path) => findField(record, path.join('.'), from.name).names);
    if (spelled) asCondition('WHERE', compile(spelled, new RecordLayout(record)));
    return spelled;
  });
  const definition: Definition = {
    topic: from.topic,
    kind: holdsRows(from) ? 'table' : from.kind === 'stream' ? 'stream' : 'join',
    idField: from.kind === 'stream' ? from.id?.names.join('.') : undefined,
    jsonSchema: from.kind === 'stream' && from.format === 'json' ? from.schema.text : undefined,
    namespace,
    fields: resolved,
    where,
    backend,
    settings,
    timeSeries: timeSeriesOf(config, resolved),
  };
  // So that it equals one that was read back from the log.
  return JSON.parse(JSON.stringify(definition));
}

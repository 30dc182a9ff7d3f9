// Checks an index's config against the schema of its source, and makes a generation's definition from the two.
import { EvertError } from '../../base/errors.ts';
import type { IndexConfig } from '../../config/config.ts';
import type { FieldType } from '../../config/file-format.ts';
import { holdsRows } from '../../config/graph.ts';
import { isDate, timestampFormatOf } from '../../schema/instants.ts';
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

/** Everything that decides what a generation holds. It is stored in the ledger, and never changes afterwards. */
export interface Definition {
  readonly topic: string;
  /**
   * Says what a document's id is: for `table` the row's key, for `stream` the `idField` or else the record's position,
   * and for `join`, which covers a table's change stream too, the event's id.
   */
  readonly kind: 'table' | 'stream' | 'join';
  readonly idField?: string;
  /** For a stream of JSON, the Avro schema that its events are read by. */
  readonly jsonSchema?: string;
  /** It is set for a table of another deployment, because that deployment's registry has the table's schemas. */
  readonly namespace?: string;
  /** The paths here and in `where` are spelled as in the schema. */
  readonly fields: readonly IndexField[];
  readonly where?: Expression;
  /** Only the back end's name in the config is stored, never its address or secret. No name means SQLite. */
  readonly backend?: string;
  readonly settings?: JsonObject;
  readonly timeSeries?: TimeSeries;
}

export function canIndex(source: AvroType, as: FieldType): boolean {
  const isTime = timestampFormatOf(source) !== undefined || isDate(source);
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

/** Gives the type of an array's innermost items. A captured Postgres array is a union of an array and its text. */
function itemsOf(type: AvroType): AvroType | undefined {
  const array = (type.type === 'union' ? type.branches : [type]).find((branch) => branch.type === 'array');
  return array && (itemsOf(array.items) ?? withoutNull(array.items));
}

/** Works like `findField`, but a path may lead through arrays. */
export function findValues(record: RecordType, path: string, owner: string): FieldPath & { isMany: boolean } {
  let found = { names: [] as string[], type: record as AvroType, isMany: false };
  for (const name of path.split('.')) {
    const within = [owner, ...found.names].join('.');
    if (found.type.type !== 'record')
      throw new EvertError(
        'BAD_SCHEMA',
        `${within} has no fields, so no "${name}"`,
        `Write "${found.names.join('.')}".`,
      );
    const { names, type } = findField(found.type, name, within);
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

function kindOf(from: IndexConfig['from']): Definition['kind'] {
  if (holdsRows(from)) return 'table';
  return from.kind === 'stream' ? 'stream' : 'join';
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
    kind: kindOf(from),
    idField: from.kind === 'stream' ? from.id?.names.join('.') : undefined,
    jsonSchema: from.kind === 'stream' && from.format === 'json' ? from.schema.text : undefined,
    namespace,
    fields: resolved,
    where,
    backend,
    settings,
    timeSeries: timeSeriesOf(config, resolved),
  };
  // JSON drops the undefined properties, so that the definition equals one that was read back from the ledger.
  return JSON.parse(JSON.stringify(definition));
}

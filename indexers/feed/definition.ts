// Checks an index's config against the schema of its source, and makes a generation's definition from the two.
import type { FieldConfig, IndexConfig } from '../../config/config.ts';
import type { FieldType } from '../../config/file-format.ts';
import { holdsRows } from '../../config/graph.ts';
import { isDate, timestampFormatOf } from '../../schema/instants.ts';
import { RecordLayout } from '../../schema/layout.ts';
import type { PostgresType } from '../../schema/postgres-type.ts';
import type { JsonObject } from '../../schema/to-json.ts';
import { type AvroType, describeType, type RecordType } from '../../schema/types.ts';
import { compile } from '../../sql/compile.ts';
import { asCondition } from '../../sql/logic.ts';
import { findPath } from '../../sql/paths.ts';
import { type Expression, mapFields } from '../../sql/tree.ts';
import { typeOfPostgres } from '../../sql/types/catalog.ts';
import type { IndexField, TimeSeries } from '../backends/backend.ts';
import { isFilterable, isJson, isSearched } from '../backends/field-values.ts';
import { hasKey } from '../backends/typed-values.ts';
import { type FoundValues, findValues } from './field-paths.ts';
import { type WhereTypes, whereTypesOf } from './where-types.ts';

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
  /** The Postgres types of the fields in `where`. A definition of the first release has none. */
  readonly whereTypes?: WhereTypes;
  /** Only the back end's name in the config is stored, never its address or secret. No name means SQLite. */
  readonly backend?: string;
  readonly settings?: JsonObject;
  readonly timeSeries?: TimeSeries;
}

/** A field cannot be both a value and an object, so beside the field `attrs`, `attrs.color` has the path `attrs->color`. */
const ARROW = '->';
const PLAIN_TEXTS = ['text', 'varchar'];

export function sourcePathOf({ path }: IndexField): string {
  return path.replaceAll(ARROW, '.');
}

export function isNumeric({ logicalType, postgres }: AvroType): boolean {
  return logicalType === 'decimal' || (postgres?.name === 'numeric' && postgres.kind === undefined);
}

export function canIndex({ type: source, isInner }: FoundValues, as: FieldType): boolean {
  // JSON can hold any type, and the texts in a map are read as the field's type.
  if (isInner && source.type === 'string') return true;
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
    case 'decimal':
      // Postgres's numeric arrives as a string.
      return (
        source.logicalType === 'decimal' ||
        (!isTime && ['int', 'long', 'float', 'double', 'string'].includes(source.type))
      );
  }
}

function withoutSizes({ name, kind, labels, foldsOnlyAscii, element }: PostgresType): PostgresType {
  return { name, kind, labels, foldsOnlyAscii, element: element && withoutSizes(element) };
}

/** Gives the source's type if it changes what the field does. */
function postgresOf(field: FieldConfig, { type, jsonKeys }: FoundValues, isOfRows: boolean): PostgresType | undefined {
  const { postgres } = type;
  const isNumber = field.type === 'number' || field.type === 'decimal';
  if (isNumber && (type.type === 'float' || postgres?.name === 'float4')) return { name: 'float4' };
  if (field.type === 'decimal' && type.type === 'double') return { name: 'float8' };
  if (field.type === 'number') return isNumeric(type) ? { name: 'numeric' } : undefined;
  if (field.type === 'time' && isDate(type)) return { name: 'date' };
  if (field.type === 'time' && timestampFormatOf(type)?.local) return { name: 'timestamp' };
  if (field.type !== 'keyword' && field.type !== 'text') return undefined;
  // Postgres prints a uuid in lower case, and an event can spell one in any.
  if (type.logicalType === 'uuid') return isOfRows && isFilterable(field) ? { name: 'uuid' } : undefined;
  if (type.type === 'bytes' && !type.logicalType) return isFilterable(field) ? { name: 'bytea' } : undefined;
  if (!postgres || type.type !== 'string' || jsonKeys.length > 0) return undefined;
  if (postgres.kind === undefined && PLAIN_TEXTS.includes(postgres.name)) return undefined;
  const { parse, order } = typeOfPostgres(postgres);
  const matters = (isSearched(field) && isJson(postgres)) || (isFilterable(field) && parse && order);
  return matters ? withoutSizes(postgres) : undefined;
}

/** Whether the source can have a value that the field cannot hold as it is. */
function needsCheck(field: IndexField, { type, isInner, mayBeArrayText }: FoundValues): boolean {
  if (isInner || mayBeArrayText || hasKey(field)) return true;
  if (field.type === 'time') return (timestampFormatOf(type)?.digits ?? 0) < 6;
  return field.type === 'number' && !field.isWhole;
}

function resolveField(field: FieldConfig, { from, place }: IndexConfig, record: RecordType): IndexField {
  const { path, type } = field;
  const at = place.at('fields', path);
  const found = at.check(() => findValues(record, path, from.name));
  if (!canIndex(found, type)) {
    const part = { record: 'field', map: 'key' }[found.type.type as string];
    const fix = part ? `Name one of its ${part}s, as ${path}.${part.toUpperCase()}.` : 'Choose another type.';
    throw at.error(`${path} is of type ${describeType(found.type)}, which cannot be indexed as ${type}`, fix);
  }
  const names = [...found.names, ...found.jsonKeys];
  const badKey = names.find((name) => name === '' || name === '__proto__');
  if (badKey !== undefined)
    throw at.error(
      `an index cannot have the key "${badKey}"`,
      'Give the value another name in a join, and index that.',
    );
  const spelled = names.join('.');
  const column = found.columns.join('.');
  const resolved: IndexField = {
    ...field,
    path: spelled,
    isMany: found.isMany || undefined,
    isWhole: (type === 'number' && ['int', 'long'].includes(found.type.type)) || undefined,
    postgres: postgresOf(field, found, holdsRows(from)),
    column: column === spelled ? undefined : column,
    isInner: found.isInner || undefined,
    // Histograms and shards need one time for each document.
    mayBeMany: (found.jsonKeys.length > 0 && !found.isMany && type !== 'time') || undefined,
  };
  return { ...resolved, isChecked: needsCheck(resolved, found) || undefined };
}

function resolveFields(config: IndexConfig, record: RecordType): IndexField[] {
  const fields = config.fields.map((field) => resolveField(field, config, record));
  return fields.map((field, number) => {
    const { path, column = path } = field;
    if (fields.findIndex((other) => other.path === path) < number)
      throw config.place.at('fields', config.fields[number]!.path).error(`${path} is given twice`, 'Keep one of them.');
    const outerLength = Math.min(
      ...fields.map((other) => (path.startsWith(`${other.path}.`) ? other.path.length : Infinity)),
    );
    if (outerLength === Infinity) return field;
    return { ...field, path: path.slice(0, outerLength) + path.slice(outerLength).replaceAll('.', ARROW), column };
  });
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
  const { from, place, backend, settings } = config;
  const resolved = resolveFields(config, record);
  const where = place.at('where').check(() => {
    const spelled = config.where && mapFields(config.where, (path) => findPath(record, path, from.name).names);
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
    whereTypes: where && whereTypesOf(record, where),
    backend,
    settings,
    timeSeries: timeSeriesOf(config, resolved),
  };
  // JSON drops the undefined properties, so that the definition equals one that was read back from the ledger.
  return JSON.parse(JSON.stringify(definition));
}

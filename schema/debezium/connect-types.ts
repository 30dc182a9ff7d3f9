// What the type names of Kafka Connect and Debezium mean. A converter writes them as the attribute `connect.name`, on
// a plain int, long, string or bytes.
import { isMapping } from '../../base/mapping.ts';
import type { PostgresType } from '../postgres-type.ts';
import type { AvroType, Refine } from '../types.ts';

export const CONNECT_DECIMAL = 'org.apache.kafka.connect.data.Decimal';
export const VARIABLE_SCALE_DECIMAL = 'io.debezium.data.VariableScaleDecimal';
export const ZONED_TIMESTAMP = 'io.debezium.time.ZonedTimestamp';
export const ISO_TIMESTAMP = 'io.debezium.time.IsoTimestamp';
export const ISO_DATE = 'io.debezium.time.IsoDate';
export const ISO_TIME = 'io.debezium.time.IsoTime';

/** The most digits that a `numeric` can be declared with. */
const PRECISION_MAX = 1000;

const MEANINGS: ReadonlyMap<string, AvroType> = new Map<string, AvroType>([
  ['io.debezium.time.Date', { type: 'int', logicalType: 'date' }],
  ['io.debezium.time.Time', { type: 'int', logicalType: 'time-millis' }],
  ['io.debezium.time.MicroTime', { type: 'long', logicalType: 'time-micros' }],
  ['io.debezium.time.NanoTime', { type: 'long', logicalType: 'time-nanos' }],
  ['io.debezium.time.Timestamp', { type: 'long', logicalType: 'local-timestamp-millis' }],
  ['io.debezium.time.MicroTimestamp', { type: 'long', logicalType: 'local-timestamp-micros' }],
  ['io.debezium.time.NanoTimestamp', { type: 'long', logicalType: 'local-timestamp-nanos' }],
  ['io.debezium.time.ZonedTime', { type: 'string', postgres: { name: 'timetz' } }],
  ['io.debezium.time.Interval', { type: 'string', postgres: { name: 'interval' } }],
  ['io.debezium.data.Uuid', { type: 'string', logicalType: 'uuid' }],
  ['io.debezium.data.Json', { type: 'string', postgres: { name: 'jsonb' } }],
  ['io.debezium.data.Xml', { type: 'string', postgres: { name: 'xml' } }],
  ['io.debezium.data.Tsvector', { type: 'string', postgres: { name: 'tsvector' } }],
  ['io.debezium.data.Ltree', { type: 'string', postgres: { name: 'ltree', kind: 'extension' } }],
  ['org.apache.kafka.connect.data.Date', { type: 'int', logicalType: 'date' }],
  ['org.apache.kafka.connect.data.Time', { type: 'int', logicalType: 'time-millis' }],
  ['org.apache.kafka.connect.data.Timestamp', { type: 'long', logicalType: 'timestamp-millis' }],
]);

/** These have no name in Connect. Debezium tells them where `column.propagate.source.type` is set. */
const SOURCE_TYPES: ReadonlyMap<string, PostgresType> = new Map<string, PostgresType>([
  ...['numeric', 'bpchar', 'inet', 'cidr', 'macaddr', 'macaddr8'].map((name) => [name, { name }] as const),
  ['citext', { name: 'citext', kind: 'extension' }],
]);

function meaningOf(name: string, parameters: Record<string, unknown>): AvroType | undefined {
  const { scale = 0, allowed } = parameters;
  if (name === CONNECT_DECIMAL) {
    const precision = Number(parameters['connect.decimal.precision'] ?? PRECISION_MAX);
    return { type: 'bytes', logicalType: 'decimal', precision, scale: Number(scale) };
  }
  if (name === 'io.debezium.data.Enum' && typeof allowed === 'string')
    return { type: 'string', postgres: { name: 'enum', kind: 'enum', labels: allowed.split(',') } };
  const postgres = SOURCE_TYPES.get(String(parameters['__debezium.source.column.type']).toLowerCase());
  return MEANINGS.get(name) ?? (postgres && { type: 'string', postgres });
}

/** Gives a type the logical type or the Postgres type that its name in Connect stands for. Its encoding stays. */
export const withConnectType: Refine = (type, json) => {
  const name = json['connect.name'];
  const parameters = json['connect.parameters'];
  if (name === undefined && parameters === undefined) return type;
  const meaning = meaningOf(String(name), isMapping(parameters) ? parameters : {});
  const isSilent = type.logicalType === undefined && type.postgres === undefined;
  const refined = isSilent && meaning?.type === type.type ? meaning : type;
  return typeof name === 'string' ? { ...refined, connectName: name } : refined;
};

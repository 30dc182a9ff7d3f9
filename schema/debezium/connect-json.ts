// JSON as Kafka Connect writes it: a payload that may have its schema beside it, with decimals in base64 and times as
// numbers in the unit that the schema names.
import type { ByteWriter, Span } from '../../base/bytes.ts';
import { isMapping } from '../../base/mapping.ts';
import { Decimal } from '../decimal.ts';
import { jsonReader, Mismatch, parseJsonExactly } from '../from-json.ts';
import { timestampFormatOf } from '../instants.ts';
import {
  areUnrelatedTimes,
  Inconvertible,
  instantUnitOf,
  isDecimal,
  isVariableScaleDecimal,
  logicalConverter,
} from '../logical-values.ts';
import { Unreadable } from '../registry.ts';
import type { Schema } from '../schema.ts';
import { jsonWriter } from '../to-json.ts';
import { type AvroType, describeType, matchField, type RecordType, withoutNull } from '../types.ts';
import { CONNECT_DECIMAL, VARIABLE_SCALE_DECIMAL, withConnectType, ZONED_TIMESTAMP } from './connect-types.ts';

export const NOT_JSON = new Unreadable('it is not JSON in UTF-8');

export interface ConnectJson {
  readonly payload: unknown;
  readonly schema?: unknown;
}

/** Respells a value that is not null as the plain JSON that `jsonReader` takes. It may change the value in place. */
type Respell = (json: unknown) => unknown;

const SCHEMAS_MAX = 100;
const TEXT: AvroType = { type: 'string' };
const VARIABLE_SCALE: AvroType = {
  type: 'record',
  name: VARIABLE_SCALE_DECIMAL,
  fields: [
    { name: 'scale', type: { type: 'int' } },
    { name: 'value', type: { type: 'bytes' } },
  ],
};
const PRIMITIVES: ReadonlyMap<unknown, AvroType> = new Map<unknown, AvroType>([
  ['int32', { type: 'int' }],
  ['int64', { type: 'long' }],
  ['bytes', { type: 'bytes' }],
  ['string', TEXT],
]);
/** In milliseconds this is the year 10000, and in microseconds it is 1978. */
const PLAUSIBLE_MS_MAX = 253_402_300_800_000;
const decoder = new TextDecoder('utf-8', { fatal: true });

/** Takes the payload out of its wrapper, if it has one. `fieldNames` are those that the value itself may have. */
export function parseConnectJson(value: Span | null, fieldNames: readonly string[]): ConnectJson | Unreadable {
  let json: unknown;
  try {
    json = parseJsonExactly(decoder.decode(value?.view()));
  } catch {
    return NOT_JSON;
  }
  if (!isMapping(json) || !('payload' in json)) return { payload: json };
  const count = Object.keys(json).length;
  const isWrapper = count === 1 ? !fieldNames.includes('payload') : count === 2 && 'schema' in json;
  return isWrapper ? { payload: json.payload, schema: json.schema } : { payload: json };
}

function fieldsOf(schema: unknown): Record<string, unknown>[] {
  return isMapping(schema) && Array.isArray(schema.fields) ? schema.fields.filter(isMapping) : [];
}

export function schemaOfField(schema: unknown, name: string): unknown {
  return fieldsOf(schema).find(({ field }) => field === name);
}

function converting(writer: AvroType, wanted: AvroType): Respell | undefined {
  const convert = logicalConverter(writer, wanted);
  if (!convert) return undefined;
  const read = jsonReader(writer.type === 'record' ? writer : ({ type: writer.type } as AvroType), 'ignore');
  const write = jsonWriter(wanted);
  return (json) => {
    try {
      return write(convert(read(json)));
    } catch (error) {
      throw error instanceof Inconvertible ? new Mismatch(error.message) : error;
    }
  };
}

/** With `decimal.format: NUMERIC` a decimal is a number, which `parseJsonExactly` makes a string if it is long. */
function decimalText(writer: AvroType): Respell {
  const fromBase64 = converting(writer, TEXT)!;
  return (json) => {
    const isNumber = typeof json === 'number' || (typeof json === 'string' && /\.|^-?\d{16,}$/.test(json));
    return isNumber ? String(Decimal.parse(String(json)) ?? json) : fromBase64(json);
  };
}

function byItsSchema(written: Record<string, unknown>, wanted: AvroType): Respell | undefined {
  const primitive = PRIMITIVES.get(written.type);
  const attributes = { 'connect.name': written.name, 'connect.parameters': written.parameters };
  const writer =
    written.name === VARIABLE_SCALE_DECIMAL ? VARIABLE_SCALE : primitive && withConnectType(primitive, attributes);
  if (!writer) return undefined;
  if (isDecimal(writer) || isVariableScaleDecimal(writer))
    return wanted.type === writer.type && !isDecimal(wanted) ? undefined : decimalText(writer);
  if (!areUnrelatedTimes(writer, wanted)) return writer.connectName ? converting(writer, wanted) : undefined;
  return () => {
    throw new Mismatch(`is a ${describeType(writer)}, which cannot be read as a ${describeType(wanted)}`);
  };
}

/** With no schema, a string is either base64 at the field's own scale, or digits (`decimal.handling.mode: string`). */
function guessedDecimal(wanted: AvroType): Respell {
  const { scale = 0, connectName } = wanted;
  const fromBase64 = decimalText({ type: 'bytes', logicalType: 'decimal', scale });
  const fromRecord = converting(VARIABLE_SCALE, TEXT)!;
  return (json) => {
    if (isMapping(json)) return fromRecord(json);
    if (typeof json !== 'string' || connectName === CONNECT_DECIMAL) return fromBase64(json);
    if (!/^([A-Za-z\d+/]{4})*[A-Za-z\d+/]{2}[A-Za-z\d+/=]{2}$/.test(json)) return json;
    if (!/^\d+$/.test(json)) return fromBase64(json);
    if (scale === 0) return json;
    const fix = `give the field's type "connect.name": "${CONNECT_DECIMAL}" if it is base64, or make it a string`;
    throw new Mismatch(`could be digits or base64, and the record has no schema: ${fix}`);
  };
}

/** With no schema, a number is in the field's own unit. */
function guessedInstant(wanted: AvroType): Respell {
  const fromNumber = converting({ ...wanted, connectName: 'a type of Debezium' }, wanted)!;
  const fromText = converting({ type: 'string', connectName: ZONED_TIMESTAMP }, wanted)!;
  const isMillis = timestampFormatOf(wanted)?.digits === 3;
  return (json) => {
    if (typeof json === 'string' && !/^-?\d+$/.test(json)) return json.endsWith('Z') ? fromText(json) : json;
    const time = fromNumber(json);
    if (!isMillis || Math.abs(Number(json)) < PLAUSIBLE_MS_MAX || String(time).endsWith('Infinity')) return time;
    throw new Mismatch('is after the year 9999 as milliseconds: if it counts microseconds, say so in the schema');
  };
}

function guessed(wanted: AvroType): Respell | undefined {
  if (isDecimal(wanted)) return guessedDecimal(wanted);
  if (instantUnitOf(wanted)) return guessedInstant(wanted);
  if (wanted.type !== 'string') return undefined;
  const fromRecord = converting(VARIABLE_SCALE, TEXT)!;
  return (json) => (isMapping(json) && 'scale' in json && 'value' in json ? fromRecord(json) : json);
}

/** Respells in place each member of an object or an array for which `respellerOf` has a function. */
function eachMember(respellerOf: (key: string) => Respell | undefined, stepOf: (key: string) => string): Respell {
  return (json) => {
    if (typeof json !== 'object') return json;
    const members = json as Record<string, unknown>;
    for (const [key, value] of Object.entries(members)) {
      const respell = value === null ? undefined : respellerOf(key);
      try {
        if (respell) members[key] = respell(value);
      } catch (error) {
        if (error instanceof Mismatch) error.path.unshift(stepOf(key));
        throw error;
      }
    }
    return json;
  };
}

function recordRespeller(written: unknown, wanted: RecordType, isDebezium: boolean): Respell | undefined {
  const schemas = new Map(fieldsOf(written).map((schema) => [matchField(wanted, String(schema.field)), schema]));
  const respellers = new Map(
    wanted.fields.map((field) => [field.name, respeller(schemas.get(field), field.type, isDebezium)]),
  );
  if (![...respellers.values()].some(Boolean)) return undefined;
  const respellerOf = (key: string): Respell | undefined =>
    respellers.get(respellers.has(key) ? key : (matchField(wanted, key)?.name ?? key));
  return eachMember(respellerOf, (key) => key);
}

/** Gives undefined where the JSON can be read as it is. */
function respeller(written: unknown, declared: AvroType, isDebezium: boolean): Respell | undefined {
  const wanted = withoutNull(declared);
  const schema = isMapping(written) ? written : undefined;
  if (wanted.type === 'record') return recordRespeller(schema, wanted, isDebezium);
  if (wanted.type === 'array' || wanted.type === 'map') {
    const member = respeller(
      schema?.items ?? schema?.values,
      wanted.type === 'array' ? wanted.items : wanted.values,
      isDebezium,
    );
    return (
      member &&
      eachMember(
        () => member,
        () => '*',
      )
    );
  }
  if (schema) return byItsSchema(schema, wanted);
  return isDebezium || wanted.connectName !== undefined ? guessed(wanted) : undefined;
}

/**
 * Makes the function that appends a payload as the target's bytes. `meant` is the target's type, with any logical type
 * that the config implies. `isDebezium` says that values have Debezium's spellings even where no schema says so.
 */
export function connectJsonWriter(
  target: Schema,
  { meant = target.type, isDebezium = false }: { meant?: RecordType; isDebezium?: boolean },
): (json: ConnectJson, out: ByteWriter) => 'read' | Unreadable {
  const check = jsonReader(target.type, 'ignore');
  const checkMeant = meant === target.type ? check : jsonReader(meant, 'ignore');
  const withoutSchema = respeller(undefined, target.type, isDebezium);
  const bySchema = new Map<string, Respell | undefined>();
  const respellerFor = (schema: unknown): Respell | undefined => {
    const text = JSON.stringify(schema);
    if (bySchema.size >= SCHEMAS_MAX) bySchema.clear();
    if (!bySchema.has(text)) bySchema.set(text, respeller(schema, meant, isDebezium));
    return bySchema.get(text);
  };
  return ({ payload, schema }, out) => {
    try {
      const respell = schema ? respellerFor(schema) : withoutSchema;
      const plain = respell && payload !== null ? respell(payload) : payload;
      target.encode(schema && respell ? checkMeant(plain) : check(plain), out);
      return 'read';
    } catch (error) {
      if (!(error instanceof Mismatch)) throw error;
      return new Unreadable(`${error.path.length > 0 ? `its field ${error.path.join('.')}` : 'it'} ${error.message}`);
    }
  };
}

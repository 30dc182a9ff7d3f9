// Finds the type of a field, of a Postgres type's description, or of a compiled expression.
import type { PostgresType } from '../../schema/postgres-type.ts';
import { type AvroType, withoutNull } from '../../schema/types.ts';
import { unsupported } from '../tree.ts';
import { type Compiled, type DataType, fromAvro, type Order } from '../values.ts';
import { ADDRESS_RULES } from './addresses.ts';
import { arrayType } from './arrays.ts';
import { BASIC_TYPES, BYTEA, REAL, SMALLINT } from './basic.ts';
import { heldAsText, type TextRules } from './held-as-text.ts';
import { INTERVAL_RULES } from './interval.ts';
import { JSON_RULES } from './jsonb.ts';
import { NUMBER_RULES } from './numbers.ts';
import { RANGE_ELEMENTS, rangeRules } from './ranges.ts';
import { ASCII_CITEXT_RULES, CITEXT_RULES, enumRules, LTREE_RULES, STRING_RULES } from './strings.ts';
import { CLOCK_RULES } from './times.ts';

const COMPUTED_TYPES: ReadonlyMap<string, DataType> = new Map([
  ['int2', SMALLINT],
  ['int4', BASIC_TYPES.integer],
  ['int8', BASIC_TYPES.bigint],
  ['numeric', BASIC_TYPES.numeric],
  ['float4', REAL],
  ['float8', BASIC_TYPES['double precision']],
  ['uuid', BASIC_TYPES.uuid],
  ['bool', BASIC_TYPES.boolean],
  ['bytea', BYTEA],
  ['date', BASIC_TYPES.date],
  ['timestamp', BASIC_TYPES.timestamp],
  ['timestamptz', BASIC_TYPES.timestamptz],
]);

const BUILT_IN_RULES: ReadonlyMap<string, TextRules> = new Map(
  Object.entries({
    ...STRING_RULES,
    ...NUMBER_RULES,
    ...CLOCK_RULES,
    ...JSON_RULES,
    ...ADDRESS_RULES,
    interval: INTERVAL_RULES,
  }),
);

const EXTENSION_RULES: ReadonlyMap<string, TextRules> = new Map([
  ['citext', CITEXT_RULES],
  ['ltree', LTREE_RULES],
]);

function rulesOf({ name, kind, labels, element, foldsOnlyAscii }: PostgresType): TextRules | undefined {
  if (foldsOnlyAscii) return ASCII_CITEXT_RULES;
  if (kind === undefined) return BUILT_IN_RULES.get(name);
  if (kind === 'enum') return labels && enumRules(labels);
  if (kind === 'range' || kind === 'multirange') return element && rangeRules(name, kind, typeOfPostgres(element));
  return kind === 'extension' ? EXTENSION_RULES.get(name) : undefined;
}

/** A type that is not known here has no `parse` and no `order`, so it can only be passed on and printed. */
export function typeOfPostgres(postgres: PostgresType): DataType {
  const computed = postgres.kind === undefined ? COMPUTED_TYPES.get(postgres.name) : undefined;
  if (computed) return computed;
  // Such an array is a column that is captured as text alone.
  if (postgres.kind === 'array' && postgres.element) {
    const { name, parse, order, element } = arrayType(postgres, typeOfPostgres(postgres.element), []);
    return { ...heldAsText(postgres, { name, order }), parse, element };
  }
  return heldAsText(postgres, rulesOf(postgres) ?? {});
}

function typeOfUnion(branches: readonly AvroType[]): DataType | undefined {
  const array = branches.find((branch) => branch.type === 'array');
  if (array?.type !== 'array' || array.postgres?.kind !== 'array') return undefined;
  const element = typeOfAvro(array.items);
  return element && arrayType(array.postgres, element, branches);
}

/**
 * Gives undefined for a union of several types that is not a captured array. `read` starts after the branch's index of
 * a nullable field, where `RecordLayout.finder` points.
 */
export function typeOfAvro(given: AvroType): DataType | undefined {
  const type = withoutNull(given);
  if (type.type === 'union') return typeOfUnion(type.branches);
  const element = type.type === 'array' ? typeOfAvro(type.items) : undefined;
  if (element?.parse && !element.element) return arrayOf(element, [type]);
  const { postgres } = type;
  const [sql, read] = fromAvro(type);
  if (postgres && type.type === 'string' && sql === 'text') {
    const described = typeOfPostgres(postgres);
    return described.avro?.type === 'string' ? described : heldAsText(postgres, {});
  }
  if (type.type === 'bytes' && sql === 'opaque') return BYTEA;
  if (sql === 'integer' && postgres?.name === 'int2') return SMALLINT;
  if (type.type === 'float' || (type.type === 'double' && postgres?.name === 'float4')) return { ...REAL, read };
  return { ...BASIC_TYPES[sql], read };
}

export function typeOf({ type, dataType }: Pick<Compiled, 'type' | 'dataType'>): DataType {
  return dataType ?? BASIC_TYPES[type];
}

/** `branches` are needed only to read a field. */
export function arrayOf(given: DataType, branches: readonly AvroType[] = []): DataType {
  if (given.element || !given.parse) throw unsupported(`an array of ${given.name}`);
  const [name = 'text'] = [...COMPUTED_TYPES].find(([, type]) => type.name === given.name) ?? [];
  const element = given.sql === 'interval' ? typeOfPostgres({ name: 'interval' }) : given;
  const postgres = element.postgres ?? { name };
  return arrayType({ name: `_${postgres.name}`, kind: 'array', element: postgres }, element, branches);
}

/** Finds an enum, or a range of the user's own, that a field of the type has or holds. */
function ownTypeIn(type: AvroType, name: string): PostgresType | undefined {
  const own = [type.postgres, type.postgres?.element].find((each) => each?.name === name && each.kind !== undefined);
  if (own && rulesOf(own)) return own;
  const parts = type.type === 'record' ? type.fields.map((field) => field.type) : [];
  if (type.type === 'union') parts.push(...type.branches);
  return parts.map((part) => ownTypeIn(part, name)).find(Boolean);
}

/** Gives the type that a cast names, or undefined. A user's own type is known only from a field of the `record`. */
export function typeForCast(name: string, record?: AvroType): DataType | undefined {
  if (name === 'text') return BASIC_TYPES.text;
  if (name.endsWith('[]')) {
    const element = typeForCast(name.slice(0, -2), record);
    return element && arrayOf(element);
  }
  if (EXTENSION_RULES.has(name)) return typeOfPostgres({ name, kind: 'extension' });
  if (COMPUTED_TYPES.has(name) || BUILT_IN_RULES.has(name)) return typeOfPostgres({ name });
  const [, prefix = '', multi] = /^(\w+?)(multi)?range$/.exec(name) ?? [];
  const element = RANGE_ELEMENTS.get(prefix);
  if (element) return typeOfPostgres({ name, kind: multi ? 'multirange' : 'range', element: { name: element } });
  const own = record && ownTypeIn(record, name);
  return own && typeOfPostgres(own);
}

/** `doing` is a word such as "sorting", for the refusal of a type that has no order. */
export function orderOf(type: DataType, doing: string): Order {
  if (type.order) return type.order;
  const fix = type.name === BASIC_TYPES.opaque.name ? 'Name a field within it.' : 'Cast it to text.';
  throw unsupported(`${doing} ${type.name}`, fix);
}

// From a declared join and the shapes of its tables to the steps that carry it out. It reads and writes nothing.
import { digest } from '../base/digest.ts';
import { matchName } from '../base/nearest.ts';
import type { JoinConfig, LookupConfig } from '../config/config.ts';
import type { KeyPart } from '../log/cuts.ts';
import type { Names } from '../log/names.ts';
import { type KeySource, keyKindOf, keyWriter } from '../schema/key-text.ts';
import { Schema } from '../schema/schema.ts';
import { avroName, describeType, type Field, findField, nullable, type RecordType } from '../schema/types.ts';

export interface TableShape {
  readonly schema: Schema;
  readonly key: readonly KeyPart[];
}

/** One lookup. Its tasks are its table's partitions. */
export interface Step {
  readonly lookup: LookupConfig;
  /** Takes the records that arrive in another partition than their row's. */
  readonly topic: string;
  /** The event, and the results of the steps before. */
  readonly input: Schema;
  readonly on: KeySource;
  /** The fields that are taken from the row. */
  readonly row: Schema;
}

export interface JoinPlan {
  readonly join: JoinConfig;
  readonly steps: readonly Step[];
  readonly output: Schema;
  readonly key?: KeySource;
  readonly deadLetterTopic: string;
  /** Differs between two plans when one cannot go on from where the other stopped. */
  readonly fingerprint: string;
}

export function deadLetterTopic(names: Names, join: JoinConfig): string {
  return names.internal('dead-letters', join.name);
}

export function planJoin(names: Names, join: JoinConfig, shapeOf: (lookup: LookupConfig) => TableShape): JoinPlan {
  const { stream, place } = join;
  const name = `evert.joins.${avroName(join.name)}`;
  let record: RecordType = { type: 'record', name, fields: stream.schema.type.fields };
  const steps = join.lookups.map((lookup): Step => {
    const shape = shapeOf(lookup);
    const input = Schema.of(record);
    const taken = record.fields.map((field) => field.name);
    if (matchName(lookup.name, taken) !== undefined) {
      throw lookup.place.error(`the output already has a field "${lookup.name}"`, 'Give the lookup another name.');
    }
    const row = Schema.of({ type: 'record', name: `${name}.${lookup.name}Row`, fields: rowFields(lookup, shape) });
    record = { ...record, fields: [...record.fields, { name: lookup.name, type: nullable(row.type), default: null }] };
    const topic = names.internal('repartition', join.name, lookup.name);
    return { lookup, topic, input, row, on: lookupKey(lookup, input.type, stream.name, shape) };
  });
  const key = place.at('key').check(() => {
    if (join.key === undefined) return undefined;
    const field = findField(record, join.key, join.name);
    return { field, write: keyWriter(field.type, join.key) };
  });
  const fingerprint = digest({
    stream: [stream.topic, stream.time?.names, stream.id?.names],
    steps: steps.map(({ lookup, on, row }) => {
      const fields = lookup.fields.includes('*') ? '*' : row.type.fields.map((field) => field.name);
      return [lookup.name, lookup.table.topic, on.field.names, fields, lookup.required];
    }),
    output: [join.topic, key?.field.names],
  });
  return { join, steps, output: Schema.of(record), key, deadLetterTopic: deadLetterTopic(names, join), fingerprint };
}

function rowFields({ fields, table, place }: LookupConfig, { schema }: TableShape): readonly Field[] {
  if (fields.includes('*')) return schema.type.fields;
  const chosen = fields.map((path, index) => {
    const { names } = place.at('fields', index).check(() => findField(schema.type, path, table.name));
    return schema.type.fields.find((field) => field.name === names[0])!;
  });
  return [...new Set(chosen)];
}

function lookupKey(
  { on, table, place }: LookupConfig,
  input: RecordType,
  owner: string,
  { key }: TableShape,
): KeySource {
  if (key.length > 1) {
    const columns = key.map((part) => part.field).join(', ');
    const fix = 'Look up a table whose key is one column.';
    throw place.at('table').error(`the key of ${table.name} has several columns (${columns})`, fix);
  }
  const { field: column, kind } = key[0]!;
  return place.at('on').check(() => {
    const field = findField(input, on, owner);
    if (field.type.type !== 'string' && kind !== 'text' && keyKindOf(field.type) !== kind) {
      const problem = `${on} is of type ${describeType(field.type)}, and can never equal the ${kind} ${table.name}.${column}`;
      throw place.at('on').error(problem, "Name the field that holds the table's key.");
    }
    return { field, write: keyWriter(field.type, on, kind) };
  });
}

// The schema in which the rows of another program's table are held, where the config does not give one.

import type { PartContext } from '../coordination/context.ts';
import { Ledger } from '../coordination/ledger.ts';
import { heldField, needsOtherForms } from '../schema/debezium/row-type.ts';
import { type Registry, subjectOf } from '../schema/registry.ts';
import { Schema } from '../schema/schema.ts';
import { type AvroType, childrenOf, type Field, type RecordType, withoutNull } from '../schema/types.ts';

/** What is needed here of an entry in the ledger of the stages' versions. */
interface StageEntry {
  readonly topic: string;
  readonly tables: readonly string[];
  readonly isDropped?: boolean;
}

function fieldsWithin(type: AvroType): Field[] {
  return [...(type.type === 'record' ? type.fields : []), ...childrenOf(type).flatMap(fieldsWithin)];
}

/** The fields of the outputs of the stages that read the topic. */
async function outputFields({ log, names }: PartContext, registry: Registry, topic: string): Promise<Field[]> {
  const ledger = new Ledger<StageEntry>(log, names.internal('joins'));
  await ledger.refresh();
  const newest = new Map(ledger.entries.map((entry) => [entry.topic, entry]));
  const readers = [...newest.values()].filter(({ tables, isDropped }) => !isDropped && tables.includes(topic));
  const outputs = await Promise.all(readers.map((reader) => registry.latest(subjectOf(reader.topic))));
  return outputs.flatMap((output) => (output ? fieldsWithin(output.type) : []));
}

function encodingOf(declared: AvroType): string {
  const type = withoutNull(declared);
  return type.type === 'array' ? `array of ${encodingOf(type.items)}` : type.type;
}

/** A column keeps Debezium's form while a stage writes it so, because a registry refuses to change a field's type. */
export async function foreignSchema(
  context: PartContext,
  registry: Registry,
  topic: string,
  row: RecordType,
): Promise<Schema> {
  const written = needsOtherForms(row) ? await outputFields(context, registry, topic) : [];
  const isWritten = ({ name, type }: Field): boolean =>
    written.some((other) => other.name === name && encodingOf(other.type) === encodingOf(type));
  const fields = row.fields.map((field) =>
    isWritten(field) && !isWritten(heldField(field)) ? field : heldField(field),
  );
  return Schema.of({ ...row, fields });
}

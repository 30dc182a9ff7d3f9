// Compares two versions of a topic's schema: which fields have gone, and which have only changed their names.

import { type Registry, subjectOf } from './registry.ts';
import { Incompatible, resolver } from './resolution.ts';
import { Schema } from './schema.ts';
import { type AvroType, childrenOf, type Field, formatSchema, type RecordType } from './types.ts';

export interface LostField {
  readonly path: readonly string[];
  readonly field: Field;
  /** The new field that stands in its place. A rename gives one, and so does a drop of the last column with an add. */
  readonly successor?: Field;
  /** The record as it is now. */
  readonly present: RecordType;
}

export const columnOf = ({ name, column }: Field): string => column ?? name;

/** Gives the record that a type holds, directly or within a union or an array. */
export function recordIn(type: AvroType): RecordType | undefined {
  return type.type === 'record' ? type : childrenOf(type).map(recordIn).find(Boolean);
}

export function fieldAt(record: RecordType | undefined, [name, ...rest]: readonly string[]): Field | undefined {
  const field = record?.fields.find((other) => other.name === name);
  return field && rest.length > 0 ? fieldAt(recordIn(field.type), rest) : field;
}

/** Gives the record with each of its fields changed, at any depth. `change` gets the path that the field had. */
export function mapRecord(
  record: RecordType,
  change: (field: Field, path: readonly string[]) => Field,
  prefix: readonly string[] = [],
): RecordType {
  const within = (type: AvroType, path: readonly string[]): AvroType => {
    if (type.type === 'union') return { ...type, branches: type.branches.map((branch) => within(branch, path)) };
    if (type.type === 'array') return { ...type, items: within(type.items, path) };
    return type.type === 'record' ? mapRecord(type, change, path) : type;
  };
  const fields = record.fields.map((field) => {
    const path = [...prefix, field.name];
    return change({ ...field, type: within(field.type, path) }, path);
  });
  return { ...record, fields };
}

export function canRead(writer: AvroType, reader: AvroType): boolean {
  try {
    resolver(writer, reader, 'schema');
    return true;
  } catch (error) {
    if (error instanceof Incompatible) return false;
    throw error;
  }
}

/** Gives the fields that only `record` has, and that come right after the shared field `anchor`, or first. */
function runAfter(record: RecordType, other: RecordType, anchor: string | undefined): Field[] {
  const rest = record.fields.slice(record.fields.findIndex(({ name }) => name === anchor) + 1);
  const end = rest.findIndex(({ name }) => fieldAt(other, [name]));
  return end < 0 ? rest : rest.slice(0, end);
}

function successorOf(field: Field, earlier: RecordType, present: RecordType): Field | undefined {
  const ofSameColumn = present.fields.find((other) => columnOf(other) === columnOf(field));
  if (ofSameColumn) return fieldAt(earlier, [ofSameColumn.name]) ? undefined : ofSameColumn;
  const before = earlier.fields.slice(0, earlier.fields.indexOf(field));
  const anchor = before.findLast(({ name }) => fieldAt(present, [name]))?.name;
  const gone = runAfter(earlier, present, anchor);
  const come = runAfter(present, earlier, anchor);
  // With fewer new fields than lost ones, there is no telling which of them was dropped.
  const successor = come.length >= gone.length ? come[gone.indexOf(field)] : undefined;
  return successor && canRead(field.type, successor.type) ? successor : undefined;
}

export function lostFields(earlier: RecordType, present: RecordType, prefix: readonly string[] = []): LostField[] {
  return earlier.fields.flatMap((field) => {
    const path = [...prefix, field.name];
    const kept = fieldAt(present, [field.name]);
    if (!kept) return { path, field, present, successor: successorOf(field, earlier, present) };
    const [was, is] = [recordIn(field.type), recordIn(kept.type)];
    return was && is ? lostFields(was, is, path) : [];
  });
}

/** Lists every field that the topic has ever had and has no longer, each as it last was. */
export async function lostFromTopic(registry: Registry, topic: string, present: RecordType): Promise<LostField[]> {
  const all = (await registry.history(subjectOf(topic))).flatMap(({ type }) => lostFields(type, present));
  return [...new Map(all.map((lost) => [lost.path.join('.'), lost])).values()];
}

/**
 * Gives a writer's schema with the names that its fields have now, so that what was written while a column had another
 * name keeps its values. Standing in a field's place is not enough: the successor must be of the same column, or have
 * been there before, as after a rename that is undone.
 */
export async function withPresentNames(
  registry: Registry,
  topic: string,
  writer: Schema,
  present: RecordType,
): Promise<Schema> {
  const replaced = lostFields(writer.type, present).filter(({ successor }) => successor);
  if (replaced.length === 0) return writer;
  const history = await registry.history(subjectOf(topic));
  const position = history.findIndex(({ type }) => formatSchema(type) === formatSchema(writer.type));
  const earlier = history.slice(0, Math.max(0, position));
  const names = new Map<string, string>();
  for (const { path, field, successor } of replaced) {
    const wasThere = earlier.some(({ type }) => fieldAt(type, path.with(-1, successor!.name)));
    if (wasThere || columnOf(successor!) === columnOf(field)) names.set(path.join('.'), successor!.name);
  }
  if (names.size === 0) return writer;
  return Schema.of(
    mapRecord(writer.type, (field, path) => ({ ...field, name: names.get(path.join('.')) ?? field.name })),
  );
}

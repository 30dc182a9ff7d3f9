// The labels of the enums in captured columns. Postgres adds and renames them without a word in the stream, and without
// a lock on the tables that use them.
import type { PostgresType } from '../../schema/postgres-type.ts';
import type { RecordType } from '../../schema/types.ts';
import { postgresTypeOf } from './encodings.ts';

/** Gives the labels of an enum, or of the enum that an array or a range holds. */
export function labelsOf(type: PostgresType | undefined): readonly string[] | undefined {
  return type && (type.labels ?? labelsOf(type.element));
}

export function withLabels(type: PostgresType, labels: readonly string[]): PostgresType {
  return type.element ? { ...type, element: withLabels(type.element, labels) } : { ...type, labels };
}

export function hasLabels({ fields }: RecordType): boolean {
  return fields.some(({ type }) => labelsOf(postgresTypeOf(type)));
}

export function fieldTypeOf({ fields }: RecordType, name: string): PostgresType | undefined {
  const field = fields.find((other) => other.name === name);
  return field && postgresTypeOf(field.type);
}

/** Whether rows of the `earlier` schema can have a label that the same field of the `later` one lacks. */
export function hasLostLabels(earlier: RecordType, later: RecordType): boolean {
  return later.fields.some(({ name, type }) => {
    const labels = labelsOf(postgresTypeOf(type));
    const kept = new Set(labels);
    return labels && labelsOf(fieldTypeOf(earlier, name))?.some((label) => !kept.has(label));
  });
}

/** Adds the `former` labels that are missing, each after the one that it followed. So a renamed label keeps its rank. */
export function mergeLabels(present: readonly string[], former: readonly string[]): string[] {
  const merged = [...present];
  for (const [index, label] of former.entries()) {
    if (!merged.includes(label)) merged.splice(index === 0 ? 0 : merged.indexOf(former[index - 1]!) + 1, 0, label);
  }
  return merged;
}

const ARRAY_ELEMENT = /"(?:[^"\\]|\\.)*"|[^{},]+/gs;
const RANGE_BOUND = /"(?:[^"\\]|\\.|"")*"|[^[\](),]+/gs;
const RANGE = /[[(](?:"(?:[^"\\]|\\.)*"|[^\])"])*[\])]/gs;

/** Finds the labels in the text of a value whose type has some. */
export function labelsIn(text: string, { kind, element }: PostgresType): string[] {
  if (!element) return [text];
  let parts: string[];
  if (kind === 'array') {
    const elements = text.slice(text.indexOf('{')).match(ARRAY_ELEMENT) ?? [];
    parts = elements.filter((part) => part !== 'NULL');
  } else parts = (text.match(RANGE) ?? []).flatMap((range) => range.match(RANGE_BOUND) ?? []);
  return parts.flatMap((part) => labelsIn(unquote(part), element));
}

function unquote(part: string): string {
  return part.startsWith('"') ? part.slice(1, -1).replace(/[\\"](.)/gs, '$1') : part;
}

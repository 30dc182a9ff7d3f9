// Writes the columns of a SELECT list as an output record. A field that is only moved or renamed is copied as bytes.
import type { ByteWriter, Span } from '../base/bytes.ts';
import { matchName } from '../base/nearest.ts';
import type { RecordLayout } from '../schema/layout.ts';
import { type Field, nullable } from '../schema/types.ts';
import { compile } from './compile.ts';
import { findPath } from './paths.ts';
import { badSql, type Expression, unsupported } from './tree.ts';
import { arrayOutput } from './types/arrays.ts';
import { typeOf } from './types/catalog.ts';

/** Avro starts a union of null and a value with one of these bytes: the index of the branch as a zigzag varint. */
export const PRESENT = 2;
export const NULL_BRANCH = 0;

export interface Column {
  readonly name: string;
  readonly expression: Expression;
  /** A column that comes from a `*` keeps its type. Any other is made nullable, so that adding it breaks no reader. */
  readonly isVerbatim: boolean;
}

export interface ColumnWriter {
  readonly field: Field;
  write(body: Span, out: ByteWriter): void;
}

export function assertNames(columns: readonly Pick<Column, 'name'>[]): void {
  const seen: string[] = [];
  for (const { name } of columns) {
    if (!/^[a-z_]\w*$/i.test(name) || name === '__proto__')
      throw badSql(`"${name}" cannot be the name of a field`, 'Use letters, digits and "_".');
    if (matchName(name, seen) === name)
      throw badSql(`the output has two fields "${name}"`, 'Rename one of them with AS.');
    seen.push(name);
  }
}

export function columnWriter({ name, expression, isVerbatim }: Column, layout: RecordLayout): ColumnWriter {
  if (expression.kind !== 'field') return computed(name, expression, layout);
  const { field: found, keys } = findPath(layout.record, expression.path, 'the record');
  if (keys.length > 0) return computed(name, expression, layout);
  const isUnion = found.type.type === 'union' || found.type.type === 'null';
  if (found.names.length === 1 && (isVerbatim || isUnion)) {
    const { starts, record } = layout;
    const index = record.fields.findIndex((field) => field.name === found.names[0]);
    const write = (body: Span, out: ByteWriter) =>
      out.range(body, body.start + starts[index]!, body.start + starts[index + 1]!);
    return { field: { ...record.fields[index]!, name }, write };
  }
  const startsWithNull = found.type.type === 'union' && found.type.branches[0]!.type === 'null';
  if (isUnion && !startsWithNull)
    throw unsupported(
      `selecting ${found.names.join('.')}, which has several types,`,
      'Select the record that holds it.',
    );
  const slice = layout.slicer(found);
  return {
    field: { name, type: isUnion ? found.type : nullable(found.type), default: null },
    write: (body, out) => {
      const value = slice(body);
      if (!value) out.byte(NULL_BRANCH);
      else if (isUnion) out.span(value);
      else out.byte(PRESENT).span(value);
    },
  };
}

function computed(name: string, expression: Expression, layout: RecordLayout): ColumnWriter {
  const compiled = compile(expression, layout);
  const { evaluate } = compiled;
  const array = arrayOutput(typeOf(compiled));
  if (array)
    return { field: { name, type: array.avro, default: null }, write: (body, out) => array.write(evaluate(body), out) };
  const { avro, write, name: type } = typeOf(compiled);
  if (!avro || !write) throw unsupported(`an output of type ${type}`, 'Cast it to text.');
  return {
    field: { name, type: nullable(avro), default: null },
    write: (body, out) => {
      const value = evaluate(body);
      if (value === null) out.byte(NULL_BRANCH);
      else write(value, out.byte(PRESENT));
    },
  };
}

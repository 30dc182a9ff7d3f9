// Rewrites a record from the schema that it was written with to another schema.
import { type ByteWriter, Span } from '../base/bytes.ts';
import { EvertError } from '../base/errors.ts';
import { RecordLayout } from './layout.ts';
import { Inconvertible } from './logical-values.ts';
import { MALFORMED, Unreadable } from './registry.ts';
import { describeProblem, type Failing, hasSameEncoding, Incompatible, type Resolver, resolver } from './resolution.ts';
import type { Schema } from './schema.ts';
import type { RecordType } from './types.ts';

/** Appends a record as the target schema's bytes, and says whether it was well formed and its values fit the target. */
export type Projection = (body: Span, out: ByteWriter) => boolean;

/** Works as a projection does, but says why a record cannot be read. */
export type Conversion = (body: Span, out: ByteWriter) => 'read' | Unreadable;

/** Gives for each of the target's fields the index of the writer's field with the same name and type, or else -1. */
function matchFields(writer: RecordType, target: RecordType): number[] {
  return target.fields.map((wanted) =>
    writer.fields.findIndex(({ name, type }) => name === wanted.name && hasSameEncoding(type, wanted.type)),
  );
}

export function hasSameFields(writer: Schema, target: Schema): boolean {
  const indexes = matchFields(writer.type, target.type);
  return indexes.length === writer.type.fields.length && indexes.every((index, at) => index === at);
}

/**
 * Copies the fields' bytes where their types agree, and resolves the two schemas where they do not. It throws if the
 * writer has a symbol or a branch of a union that the target lacks.
 */
export function projection(writer: Schema, target: Schema): Projection {
  const indexes = matchFields(writer.type, target.type);
  if (!indexes.includes(-1)) return splicing(indexes, new RecordLayout(writer.type));
  const convert = resolving(writer.type, target.type, 'schema');
  return (body, out) => convert(body, out) === 'read';
}

/** A symbol or a branch that the target lacks fails only the records that have it. */
export function conversion(writer: RecordType, target: RecordType): Conversion {
  const indexes = matchFields(writer, target);
  if (indexes.includes(-1)) return resolving(writer, target, 'value');
  const splice = splicing(indexes, new RecordLayout(writer));
  return (body, out) => (splice(body, out) ? 'read' : MALFORMED);
}

function splicing(indexes: readonly number[], layout: RecordLayout): Projection {
  const runs: { from: number; until: number }[] = [];
  for (const index of indexes) {
    const last = runs.at(-1);
    if (last?.until === index) last.until++;
    else runs.push({ from: index, until: index + 1 });
  }
  const { starts } = layout;
  return (body, out) => {
    if (!layout.locate(body)) return false;
    for (const { from, until } of runs) out.range(body, body.start + starts[from]!, body.start + starts[until]!);
    return true;
  };
}

function resolving(writer: RecordType, target: RecordType, fails: Failing): Conversion {
  let resolve: Resolver;
  try {
    resolve = resolver(writer, target, fails);
  } catch (error) {
    if (!(error instanceof Incompatible)) throw error;
    const cause = `records of ${writer.name} cannot be read as ${target.name}: ${describeProblem(error)}`;
    throw new EvertError('BAD_SCHEMA', cause, 'Give new fields a default, and keep the types of the others.');
  }
  const layout = new RecordLayout(writer);
  const rest = new Span();
  return (body, out) => {
    if (!layout.locate(body)) return MALFORMED;
    try {
      resolve(rest.point(body.buffer, body.start, body.end), out);
      return 'read';
    } catch (error) {
      if (!(error instanceof Inconvertible)) throw error;
      return new Unreadable(`its field ${error.path.join('.')} ${error.message}`);
    }
  };
}

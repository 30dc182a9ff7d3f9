// Rewrites a record from the schema that it was written with to another schema.
import type { ByteWriter, Span } from '../base/bytes.ts';
import { EvertError, messageOf } from '../base/errors.ts';
import { RecordLayout } from './layout.ts';
import type { Schema } from './schema.ts';
import { formatType } from './types.ts';

/** Appends a record as the target schema's bytes, and says whether the record was well formed. */
export type Projection = (body: Span, out: ByteWriter) => boolean;

/** Gives for each of the target's fields the index of the writer's field with the same name and type, or else -1. */
function matchFields(writer: Schema, target: Schema): number[] {
  return target.type.fields.map((wanted) =>
    writer.type.fields.findIndex(
      ({ name, type }) => name === wanted.name && formatType(type) === formatType(wanted.type),
    ),
  );
}

export function hasSameFields(writer: Schema, target: Schema): boolean {
  const indexes = matchFields(writer, target);
  return indexes.length === writer.type.fields.length && indexes.every((index, at) => index === at);
}

/** Copies the fields' bytes where their types agree, and lets avsc resolve the two schemas where they do not. */
export function projection(writer: Schema, target: Schema): Projection {
  const layout = new RecordLayout(writer.type);
  const indexes = matchFields(writer, target);
  return indexes.includes(-1) ? resolving(writer, target, layout) : splicing(indexes, layout);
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

function resolving(writer: Schema, target: Schema, layout: RecordLayout): Projection {
  let decode: (body: Span) => unknown;
  try {
    decode = target.decoderFor(writer);
  } catch (error) {
    const cause = `records of ${writer.type.name} cannot be read as ${target.type.name}: ${messageOf(error)}`;
    throw new EvertError('BAD_SCHEMA', cause, 'Give new fields a default, and keep the types of the others.');
  }
  return (body, out) => {
    if (!layout.locate(body)) return false;
    target.encode(decode(body), out);
    return true;
  };
}

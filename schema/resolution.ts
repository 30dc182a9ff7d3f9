// Avro's schema resolution, from bytes to bytes. It departs from the specification in two ways: logical types are
// converted, and named types need not have the same name, unless a union has to choose among them.
import { isUtf8 } from 'node:buffer';
import { ByteWriter, Span } from '../base/bytes.ts';
import { narrowToBytes, skipperOf } from './layout.ts';
import { areUnrelatedTimes, hasDebeziumInfinities, Inconvertible, logicalConverter } from './logical-values.ts';
import { Schema } from './schema.ts';
import { type AvroType, childrenOf, describeType, type Field, formatType, type RecordType } from './types.ts';

/** Steps over a value that is known to be well formed, and appends it in the reader's type. Throws `Inconvertible`. */
export type Resolver = (from: Span, out: ByteWriter) => void;

/** No value of the writer's type can be read in the reader's. */
export class Incompatible extends Error {
  readonly path: string[] = [];
}

/** Whether a branch of a union or a symbol of an enum that the reader lacks fails its own values, or the schema. */
export type Failing = 'value' | 'schema';

type Of<Name extends AvroType['type']> = AvroType & { type: Name };

const PROMOTIONS: Readonly<Partial<Record<AvroType['type'], readonly AvroType['type'][]>>> = {
  int: ['long', 'float', 'double'],
  long: ['float', 'double'],
  float: ['double'],
  string: ['bytes'],
  bytes: ['string'],
};

/** Whether the writer's bytes are the reader's as they are. */
export function hasSameEncoding(writer: AvroType, reader: AvroType): boolean {
  if (formatType(writer) !== formatType(reader)) return false;
  const isRespelled = writer.type === 'string' && logicalConverter(writer, reader) !== undefined;
  if (isRespelled || hasDebeziumInfinities(writer)) return false;
  const others = childrenOf(reader);
  return childrenOf(writer).every((child, index) => hasSameEncoding(child, others[index]!));
}

function copying(type: AvroType): Resolver {
  const skip = skipperOf(type);
  return (from, out) => {
    const { start } = from;
    skip(from);
    out.range(from, start, from.start);
  };
}

function failing(problem: string): Resolver {
  return () => {
    throw new Inconvertible(problem);
  };
}

/** Makes the function that steps over a value, and gives it as avsc would. It takes no union and no collection. */
function valueTaker(type: AvroType): (from: Span) => unknown {
  if (type.type === 'int') return (from) => from.takeVarint();
  if (type.type === 'long') return (from) => from.takeBigVarint();
  if (type.type === 'record') {
    const fields = type.fields.map((field) => ({ name: field.name, take: valueTaker(field.type) }));
    return (from) => Object.fromEntries(fields.map(({ name, take }) => [name, take(from)]));
  }
  const skip = skipperOf(type);
  const at = new Span();
  return (from) => {
    at.point(from.buffer, from.start, from.end);
    skip(from);
    if (type.type === 'float') return at.buffer.readFloatLE(at.start);
    const content = narrowToBytes(at, type.type === 'fixed' ? type.size : undefined);
    return type.type === 'string' ? content.text() : content.view();
  };
}

function putValue({ type }: AvroType, value: unknown, out: ByteWriter): void {
  if (type === 'int') out.varint(Number(value));
  else if (type === 'long') out.bigVarint(value as bigint);
  else if (type === 'fixed') out.span(Span.of(value as Buffer));
  else if (type === 'string' || type === 'bytes') out.sized(Span.of(value as string | Buffer));
  else {
    const at = out.reserve(type === 'float' ? 4 : 8);
    if (type === 'float') out.buffer.writeFloatLE(Number(value), at);
    else out.buffer.writeDoubleLE(Number(value), at);
  }
}

function converting(writer: AvroType, reader: AvroType, convert: (value: never) => unknown): Resolver {
  const take = valueTaker(writer);
  return (from, out) => putValue(reader, convert(take(from) as never), out);
}

function asText(bytes: Buffer): Buffer {
  if (!isUtf8(bytes)) throw new Inconvertible('is not text in UTF-8');
  return bytes;
}

/** The blocks of the result have no sizes, since its items need not be as long as the writer's. */
function blocks(item: Resolver): Resolver {
  return (from, out) => {
    for (let count = from.takeVarint(); count !== 0; count = from.takeVarint()) {
      if (count < 0) from.takeVarint();
      out.varint(Math.abs(count));
      for (let left = Math.abs(count); left > 0; left--) item(from, out);
    }
    out.byte(0);
  };
}

function enums(writer: Of<'enum'>, reader: Of<'enum'>, fails: Failing): Resolver {
  const resolvers = writer.symbols.map((symbol): Resolver => {
    const index = reader.symbols.indexOf(reader.symbols.includes(symbol) ? symbol : (reader.default ?? ''));
    if (index >= 0) return (_, out) => out.varint(index);
    if (fails === 'schema') throw new Incompatible(`the enum ${reader.name} has no symbol ${symbol}`);
    return failing(`has the symbol ${symbol}, which the enum ${reader.name} lacks`);
  });
  return (from, out) => resolvers[from.takeVarint()]!(from, out);
}

function defaultOf(field: Field): Resolver {
  if (field.default === undefined) throw new Incompatible('the writer has no such field, and it has no default');
  const bytes = new ByteWriter();
  Schema.of({ type: 'record', name: 'evert.DefaultValue', fields: [field] }).encode(Object.create(null), bytes);
  return (_, out) => out.span(bytes);
}

function inField<Result>(name: string, work: () => Result): Result {
  try {
    return work();
  } catch (error) {
    if (error instanceof Incompatible) error.path.unshift(name);
    throw error;
  }
}

function records(writer: RecordType, reader: RecordType, fails: Failing): Resolver {
  const names = writer.fields.map(({ name }) => name);
  const fields = reader.fields.map((field) => {
    const { name, aliases = [], type } = field;
    const index = names.indexOf([name, ...aliases].find((known) => names.includes(known)) ?? '');
    const written = writer.fields[index]?.type;
    return { name, index, resolve: inField(name, () => (written ? resolver(written, type, fails) : defaultOf(field))) };
  });
  const skips = writer.fields.map(({ type }) => skipperOf(type));
  const starts = new Int32Array(skips.length);
  return (from, out) => {
    for (let index = 0; index < skips.length; index++) {
      starts[index] = from.start;
      skips[index]!(from);
    }
    const end = from.start;
    for (const { name, index, resolve } of fields) {
      if (index >= 0) from.start = starts[index]!;
      try {
        resolve(from, out);
      } catch (error) {
        if (error instanceof Inconvertible) error.path.unshift(name);
        throw error;
      }
    }
    from.start = end;
  };
}

const lastPart = (name: string): string => name.slice(name.lastIndexOf('.') + 1);

/**
 * Lists the reader's branches that a value may go into, the best first. Its own type comes before a promotion, which
 * could lose digits. A named type goes into one of another name only if neither side has a choice.
 */
function candidates(writer: AvroType, siblings: readonly AvroType[], branches: readonly AvroType[]): AvroType[] {
  const alike = branches.filter(({ type }) => type === writer.type);
  const others = branches.filter(({ type }) => type !== writer.type);
  if (!('name' in writer)) return [...alike, ...others];
  const namesOf = (type: AvroType): string[] => ('name' in type ? [type.name, ...(type.formerNames ?? [])] : []);
  const hasNoChoice = alike.length === 1 && siblings.filter(({ type }) => type === writer.type).length === 1;
  return [
    ...alike.filter((type) => namesOf(type).includes(writer.name)),
    ...alike.filter((type) => namesOf(type).map(lastPart).includes(lastPart(writer.name))),
    ...(hasNoChoice ? alike : []),
  ]
    .slice(0, 1)
    .concat(others);
}

/** Resolves one of the writer's branches. Either side may be no union, and so have a single branch. */
function intoBranch(writer: AvroType, siblings: readonly AvroType[], reader: AvroType, fails: Failing): Resolver {
  const branches = reader.type === 'union' ? reader.branches : [reader];
  let problem: Incompatible | undefined;
  for (const branch of candidates(writer, siblings, branches)) {
    try {
      const resolve = resolver(writer, branch, fails);
      const index = branches.indexOf(branch);
      return reader.type === 'union' ? (from, out) => resolve(from, out.varint(index)) : resolve;
    } catch (error) {
      if (!(error instanceof Incompatible)) throw error;
      if (branch.type === writer.type) problem ??= error;
    }
  }
  throw problem ?? mismatch(writer, reader);
}

function unions({ branches }: Of<'union'>, reader: AvroType, fails: Failing): Resolver {
  const problems: Incompatible[] = [];
  const resolvers = branches.map((branch) => {
    try {
      return intoBranch(branch, branches, reader, fails);
    } catch (error) {
      if (!(error instanceof Incompatible) || fails === 'schema') throw error;
      problems.push(error);
      return failing(`does not fit: ${describeProblem(error)}`);
    }
  });
  if (problems.length > 0 && problems.length === branches.length) throw problems.at(-1);
  return (from, out) => resolvers[from.takeVarint()]!(from, out);
}

function mismatch(writer: AvroType, reader: AvroType): Incompatible {
  const describe = (type: AvroType): string => {
    if (type.type === 'union') return type.branches.map(describe).join(' or ');
    if (type.type === 'fixed') return `fixed of ${type.size} bytes`;
    return 'name' in type ? `${type.type} ${type.name}` : describeType(type);
  };
  return new Incompatible(`${describe(writer)} cannot be read as ${describe(reader)}`);
}

export function describeProblem({ path, message }: Incompatible): string {
  return path.length > 0 ? `in field ${path.join('.')}, ${message}` : message;
}

/** Throws `Incompatible`. */
export function resolver(writer: AvroType, reader: AvroType, fails: Failing): Resolver {
  if (hasSameEncoding(writer, reader)) return copying(writer);
  if (writer.type === 'union') return unions(writer, reader, fails);
  if (reader.type === 'union') return intoBranch(writer, [writer], reader, fails);
  const convert = logicalConverter(writer, reader);
  if (convert) return converting(writer, reader, convert);
  if (writer.type === 'record' && reader.type === 'record') return records(writer, reader, fails);
  if (writer.type === 'enum' && reader.type === 'enum') return enums(writer, reader, fails);
  if (writer.type === 'array' && reader.type === 'array') return blocks(resolver(writer.items, reader.items, fails));
  if (writer.type === 'map' && reader.type === 'map') {
    const key = copying({ type: 'string' });
    const value = resolver(writer.values, reader.values, fails);
    return blocks((from, out) => {
      key(from, out);
      value(from, out);
    });
  }
  const isSameSize = writer.type !== 'fixed' || (reader.type === 'fixed' && reader.size === writer.size);
  const isMatch = writer.type === reader.type ? isSameSize : PROMOTIONS[writer.type]?.includes(reader.type);
  if (!isMatch || areUnrelatedTimes(writer, reader)) throw mismatch(writer, reader);
  if (writer.type === 'bytes' && reader.type === 'string') return converting(writer, reader, asText);
  const becomesFloat = writer.type !== reader.type && (reader.type === 'float' || reader.type === 'double');
  return becomesFloat ? converting(writer, reader, Number) : copying(writer);
}

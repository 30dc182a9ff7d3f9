// Finds fields in Avro bytes without decoding them. A record is its fields end to end, so skipping is all it takes.
import { Span, VARINT_BYTES_MAX } from '../base/bytes.ts';
import { type AvroType, type FieldPath, type RecordType, withoutNull } from './types.ts';

/** Steps over one value, and says whether it was well formed. It may step past the end; callers check that last. */
type Skip = (rest: Span) => boolean;

/** The bytes that are left do not limit how many items of no size, such as nulls, an array can say that it has. */
const EMPTY_ITEMS_MAX = 16;
/** An int has at most this many bytes, so a shorter varint needs no check of its range. */
const INT_BYTES_MAX = 5;

// Most fields are whole numbers or texts, alone or in a union after null. These flags describe such a field's form,
// so that `locate` can step over it without a call.
const OTHER = 0;
const VARINT = 1;
const SIZED = 2;
const NULLABLE = 4;
/** The varint is an int of 32 bits, and not a long. */
const NARROW = 8;

function fits(form: number, bytes: number, lastByte: number): boolean {
  const bytesMax = form & NARROW ? INT_BYTES_MAX : VARINT_BYTES_MAX;
  return bytes < bytesMax || (bytes === bytesMax && lastByte <= (form & NARROW ? 0x0f : 0x01));
}

function skipVarint(form: number): Skip {
  return (rest) => {
    const { buffer, start } = rest;
    let at = start;
    while (buffer[at++]! & 0x80);
    rest.start = at;
    return fits(form, at - start, buffer[at - 1]!);
  };
}

const skipBoolean: Skip = (rest) => rest.buffer[rest.start++]! <= 1;

const skipSized: Skip = (rest) => {
  const length = rest.takeVarint();
  rest.start += length;
  return length >= 0 && rest.start <= rest.end;
};

function skipFixed(size: number): Skip {
  return (rest) => {
    rest.start += size;
    return true;
  };
}

function isEmpty(type: AvroType): boolean {
  if (type.type === 'record') return type.fields.every((field) => isEmpty(field.type));
  return type.type === 'null' || (type.type === 'fixed' && type.size === 0);
}

function skipBlocks(skipItem: Skip, areItemsEmpty = false): Skip {
  return (rest) => {
    let allowed = areItemsEmpty ? EMPTY_ITEMS_MAX : rest.length;
    for (let count = rest.takeVarint(); count !== 0; count = rest.takeVarint()) {
      // A negative count is followed by the block's size, which other readers jump by.
      const size = count < 0 ? rest.takeVarint() : 0;
      const { start } = rest;
      allowed -= Math.abs(count);
      if (!(allowed >= 0)) return false;
      for (let left = Math.abs(count); left > 0; left--) if (!skipItem(rest)) return false;
      if (count < 0 && rest.start - start !== size) return false;
    }
    return true;
  };
}

function skipAll(skips: readonly Skip[]): Skip {
  return (rest) => {
    for (const skip of skips) if (!skip(rest)) return false;
    return true;
  };
}

export function skipperOf(type: AvroType): Skip {
  switch (type.type) {
    case 'null':
      return skipFixed(0);
    case 'boolean':
      return skipBoolean;
    case 'float':
      return skipFixed(4);
    case 'double':
      return skipFixed(8);
    case 'fixed':
      return skipFixed(type.size);
    case 'int':
    case 'long':
      return skipVarint(formOf(type));
    case 'bytes':
    case 'string':
      return skipSized;
    case 'enum':
      return (rest) => type.symbols[rest.takeVarint()] !== undefined;
    case 'array':
      return skipBlocks(skipperOf(type.items), isEmpty(type.items));
    case 'map':
      return skipBlocks(skipAll([skipSized, skipperOf(type.values)]));
    case 'record':
      return skipAll(type.fields.map((field) => skipperOf(field.type)));
    case 'union': {
      const skips = type.branches.map(skipperOf);
      return (rest) => skips[rest.takeVarint()]?.(rest) ?? false;
    }
  }
}

function formOf(type: AvroType): number {
  if (type.type === 'int') return VARINT | NARROW;
  if (type.type === 'long') return VARINT;
  if (type.type === 'bytes' || type.type === 'string') return SIZED;
  const [first, second, third] = type.type === 'union' ? type.branches : [];
  const inner = first?.type === 'null' && second && !third ? formOf(second) : OTHER;
  return inner === OTHER ? OTHER : inner | NULLABLE;
}

/** Narrows `at` to the content of the string or bytes that it starts with. A `fixed` needs its `length`. */
export function narrowToBytes(at: Span, length = at.takeVarint()): Span {
  return at.point(at.buffer, at.start, at.start + length);
}

/** Gives a span that starts at a field's value, or null when the field or a record around it is null. */
export type FieldFinder = (body: Span) => Span | null;

export class RecordLayout {
  /** It holds where each field starts, counted from the start of the body, and then where the last one ends. */
  readonly starts: Int32Array;
  private readonly skips: readonly Skip[];
  private readonly forms: Uint8Array;
  private readonly rest = new Span();

  constructor(readonly record: RecordType) {
    this.skips = record.fields.map((field) => skipperOf(field.type));
    this.forms = Uint8Array.from(record.fields, (field) => formOf(field.type));
    this.starts = new Int32Array(record.fields.length + 1);
  }

  /** Fills `starts`, and says whether the body is exactly the record's first `fieldCount` fields. */
  locate(body: Span, fieldCount = this.skips.length): boolean {
    const { forms, starts } = this;
    const { buffer, start, end } = body;
    let at = start;
    for (let index = 0; index < fieldCount; index++) {
      if (at > end) return false;
      const form = forms[index]!;
      const isNullable = (form & NULLABLE) !== 0;
      const valueAt = isNullable ? at + 1 : at;
      const isPresent = !isNullable || buffer[at] === 2;
      // The mask 0x81 is clear in a length that takes one byte and is not negative.
      if (isNullable && buffer[at] === 0) at++;
      else if (isPresent && form & SIZED && (buffer[valueAt]! & 0x81) === 0) at = valueAt + 1 + (buffer[valueAt]! >> 1);
      else if (isPresent && form & VARINT) {
        for (at = valueAt; buffer[at++]! & 0x80; );
        if (at - valueAt >= INT_BYTES_MAX && !fits(form, at - valueAt, buffer[at - 1]!)) return false;
      } else {
        const rest = this.rest.point(buffer, at, end);
        if (!this.skips[index]!(rest)) return false;
        at = rest.start;
      }
      starts[index + 1] = at - start;
    }
    return at === end;
  }

  /** The finder works on the body that was last located. */
  finder({ names }: FieldPath): FieldFinder {
    const steps: Skip[] = [];
    let type: AvroType = this.record;
    let outerIndex = 0;
    for (const [depth, name] of names.entries()) {
      const { fields } = type as RecordType;
      const index = fields.findIndex((field) => field.name === name);
      if (depth === 0) outerIndex = index;
      else steps.push(...fields.slice(0, index).map((field) => skipperOf(field.type)));
      const declared: AvroType = fields[index]!.type;
      type = withoutNull(declared);
      if (declared.type === 'union' && declared !== type) {
        const present = declared.branches.indexOf(type);
        steps.push((rest) => rest.takeVarint() === present);
      }
    }
    const { starts } = this;
    const found = new Span();
    const outer = (body: Span): Span => found.point(body.buffer, body.start + starts[outerIndex]!, body.end);
    if (steps.length === 0) return outer;
    const enter = steps.length === 1 ? steps[0]! : skipAll(steps);
    return (body) => (enter(outer(body)) ? found : null);
  }

  /** Works as `finder` does, but the span also ends where the value does. */
  slicer(field: FieldPath): FieldFinder {
    const find = this.finder(field);
    const skip = skipperOf(field.type);
    return (body) => {
      const at = find(body);
      if (at === null) return null;
      const { start } = at;
      skip(at);
      return at.point(at.buffer, start, at.start);
    };
  }
}

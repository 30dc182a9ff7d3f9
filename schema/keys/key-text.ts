// Writes Avro values as the text of a record's key. Each value has exactly one text, and capture, streams and lookups
// all use this code, so their keys agree.

import { ByteWriter, EXACT_VARINT_BYTES, type Span } from '../../base/bytes.ts';
import { EvertError } from '../../base/errors.ts';
import type { KeyKind } from '../../coordination/cuts.ts';
import { formatDate, formatTimestamp, isDate, timestampFormatOf } from '../instants.ts';
import { type FieldFinder, narrowToBytes, type RecordLayout } from '../layout.ts';
import { type AvroType, describeType, type FieldPath } from '../types.ts';
import { keyOfParts } from './key-parts.ts';

/** Reads the Avro value that `at` starts with, and appends its text. */
export type KeyWriter = (at: Span, out: ByteWriter) => void;

export function keyKindOf(type: AvroType): KeyKind {
  if (type.logicalType === 'uuid') return 'uuid';
  return (type.type === 'int' || type.type === 'long') && type.logicalType === undefined ? 'integer' : 'text';
}

const writeInteger: KeyWriter = (at, out) => {
  const { start } = at;
  const value = at.takeVarint();
  if (at.start - start <= EXACT_VARINT_BYTES) out.decimal(value);
  else out.utf8(String(at.point(at.buffer, start, at.end).takeBigVarint()));
};

/** Says whether the text is all digits with no leading zero, and so needs no respelling. */
function isPlainInteger({ buffer, start, end }: Span): boolean {
  for (let at = start; at < end; at++) if (buffer[at]! < 0x30 || buffer[at]! > 0x39) return false;
  return buffer[start] !== 0x30;
}

const UUID_GROUPS = /^\{?(\w{8})-?(\w{4})-?(\w{4})-?(\w{4})-?(\w{12})\}?$/;

/** Postgres takes a hyphen after any group of four digits. */
function withoutHyphensOfUuid(text: string): string {
  return /^\{?([\da-f]{4}-?){7}[\da-f]{4}\}?$/i.test(text) ? text.replaceAll('-', '') : text;
}

// Text that is no integer or no UUID stays as it is, and so matches no row.
const STRING_WRITERS: Record<KeyKind, KeyWriter> = {
  text: (at, out) => out.span(narrowToBytes(at)),
  integer: (at, out) => {
    const text = narrowToBytes(at);
    if (isPlainInteger(text) || !/^\s*[+-]?\d{1,200}\s*$/.test(text.text())) out.span(text);
    else out.utf8(String(BigInt(text.text())));
  },
  uuid: (at, out) => {
    const text = narrowToBytes(at);
    const groups = UUID_GROUPS.exec(text.text()) ?? UUID_GROUPS.exec(withoutHyphensOfUuid(text.text()));
    if (groups) out.utf8(groups.slice(1).join('-').toLowerCase());
    else out.span(text);
  },
};

/** `kind` is the kind of the key that the text must match, so that the string "007" finds the integer key 7. */
export function keyWriter(type: AvroType, field: string, kind = keyKindOf(type)): KeyWriter {
  const clock = timestampFormatOf(type);
  // Every time is written in microseconds, so that a time in milliseconds matches the same time in microseconds.
  if (clock && clock.digits <= 6) {
    const scale = 10n ** BigInt(6 - clock.digits);
    return (at, out) => out.utf8(formatTimestamp(at.takeBigVarint() * scale, { ...clock, digits: 6 }));
  }
  if (isDate(type)) return (at, out) => out.utf8(formatDate(at.takeVarint()));
  if (type.type === 'int' || type.type === 'long') return writeInteger;
  if (type.type === 'string') return STRING_WRITERS[kind];
  if (type.type === 'boolean') return (at, out) => out.utf8(at.buffer[at.start] ? 'true' : 'false');
  if (type.type === 'enum') return (at, out) => out.utf8(type.symbols[at.takeVarint()]!);
  if (type.type === 'bytes' && !type.logicalType) return (at, out) => out.utf8(narrowToBytes(at).text('base64'));
  throw new EvertError(
    'BAD_SCHEMA',
    `field ${field} is of type ${describeType(type)}, which cannot be a key`,
    'Use a whole number, a string, a UUID, an enum, a boolean, a date, a timestamp or bytes.',
  );
}

export interface KeySource {
  readonly field: FieldPath;
  readonly write: KeyWriter;
  /** It finds the value in place of `field`, where the value is no field of the record. */
  readonly finder?: (layout: RecordLayout) => FieldFinder;
}

export function keySource(field: FieldPath, kind?: KeyKind): KeySource {
  return { field, write: keyWriter(field.type, field.names.join('.'), kind) };
}

function hasNul({ buffer, start, end }: Span): boolean {
  for (let at = start; at < end; at++) if (buffer[at] === 0) return true;
  return false;
}

/** Gives a key's text from the record that the layout last located. */
export class KeyReader {
  private readonly text = new ByteWriter();
  private readonly parts: readonly { readonly find: FieldFinder; readonly write: KeyWriter }[];

  constructor(layout: RecordLayout, sources: readonly KeySource[]) {
    this.parts = sources.map(({ field, write, finder }) => ({ find: finder?.(layout) ?? layout.finder(field), write }));
  }

  /** Gives null if any part of the key is null. The next call overwrites the result. */
  read(body: Span): Span | null {
    if (this.parts.length === 1) {
      const only = this.readPart(0, body);
      if (only === null || !hasNul(only)) return only;
      const key = keyOfParts([only.text()]);
      return this.text.clear().utf8(key);
    }
    const texts = this.parts.map((_, index) => this.readPart(index, body)?.text() ?? null);
    return texts.includes(null) ? null : this.text.clear().utf8(keyOfParts(texts));
  }

  private readPart(index: number, body: Span): Span | null {
    const { find, write } = this.parts[index]!;
    const at = find(body);
    if (at === null) return null;
    write(at, this.text.clear());
    return this.text;
  }
}

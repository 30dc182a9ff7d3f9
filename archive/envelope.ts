// Each record of an archive's file is an envelope: an event, with its id, time, offset, key and headers.
import { isUtf8 } from 'node:buffer';
import { type ByteWriter, Span } from '../base/bytes.ts';
import { HEADER, type Headers, type HeaderWriter, NO_HEADERS } from '../log/headers.ts';
import { takeSized } from '../schema/container.ts';
import { REPLAY_HEADER } from '../schema/event-stamp.ts';
import type { Schema } from '../schema/schema.ts';
import { measurer } from './text-check.ts';

export interface Envelope {
  readonly id: Span;
  readonly timeMs: number;
  readonly partition: number;
  readonly offset: number;
  readonly key: Span | null;
  /** The value as it was in the log, unless `event` is all that it held. */
  readonly raw: Span | null;
  /** Why there is no `event`. */
  readonly error: Span | null;
  /** An Avro record, with no frame. */
  readonly event: Span | null;
}

/** An envelope that has been read from a file. Its headers are still in the file's encoding. */
export type StoredEnvelope = Envelope & { readonly headers: Span };

/** These headers are not stored, because the envelope's own fields say the same. */
const LEFT_OUT = [HEADER.id, ...Object.values(REPLAY_HEADER)];

/**
 * The schema of a file. It has no namespace, because the event's types would inherit one.
 * `event` is undefined for a file of records that could not be read.
 */
export function envelopeSchema(event: Schema | undefined): string {
  const fieldsOf = (types: object) => Object.entries(types).map(([name, type]) => ({ name, type }));
  const header = {
    type: 'record',
    name: 'EvertHeader',
    fields: fieldsOf({ name: 'string', value: ['null', 'bytes'] }),
  };
  const fields = fieldsOf({
    id: 'string',
    time: { type: 'long', logicalType: 'timestamp-millis' },
    partition: 'int',
    offset: 'long',
    key: ['null', 'bytes'],
    headers: { type: 'array', items: header },
    raw: ['null', 'bytes'],
    error: ['null', 'string'],
    event: event ? '$event' : 'null',
  });
  // The event's schema goes in as text, since parsing it would round a long's default.
  return JSON.stringify({ type: 'record', name: 'EvertArchived', fields }).replace('"$event"', () => event!.text);
}

function putNullable(out: ByteWriter, span: Span | null): void {
  if (span) out.varint(1).sized(span);
  else out.varint(0);
}

function takeNullable(rest: Span): Span | null {
  return rest.takeVarint() === 0 ? null : takeSized(rest);
}

/** Replaces bytes that are not UTF-8, which an Avro string may not hold. */
function putText(out: ByteWriter, text: Span): void {
  let bits = 0;
  for (let at = text.start; at < text.end; at++) bits |= text.buffer[at]!;
  out.sized(bits < 0x80 || isUtf8(text.view()) ? text : Span.of(text.text()));
}

function putHeaders(out: ByteWriter, headers: Headers): void {
  const rest = new Span().point(headers.buffer, headers.start, headers.end);
  for (let left = headers.count; left > 0 && rest.length > 0; left--) {
    const name = takeSized(rest);
    const length = rest.takeVarint();
    const value = length < 0 ? null : takeSized(rest, length);
    if (LEFT_OUT.some((other) => other.equals(name))) continue;
    // Each header is an array block of its own, so that the headers need not be counted first.
    putText(out.varint(1), name);
    putNullable(out, value);
  }
  out.varint(0);
}

export function writeEnvelope(envelope: Envelope, headers: Headers, out: ByteWriter): void {
  putText(out, envelope.id);
  out.varint(envelope.timeMs).varint(envelope.partition).varint(envelope.offset);
  putNullable(out, envelope.key);
  putHeaders(out, headers);
  putNullable(out, envelope.raw);
  putNullable(out, envelope.error);
  if (envelope.event) out.span(envelope.event);
}

/** Starts `into` with the envelope's headers, as a batch has them. */
export function restoreHeaders({ headers }: StoredEnvelope, into: HeaderWriter): HeaderWriter {
  into.startFrom(NO_HEADERS);
  const rest = new Span().point(headers.buffer, headers.start, headers.end);
  while (rest.takeVarint() !== 0) {
    into.sized(takeSized(rest)).sized(takeNullable(rest));
    into.count++;
  }
  return into;
}

/** Makes the function that reads an envelope and steps over it. */
export function envelopeReader(schema: Schema | undefined): (rest: Span) => StoredEnvelope {
  const measure = schema && measurer(schema.type);
  return (rest) => {
    const id = takeSized(rest);
    const timeMs = rest.takeVarint();
    const partition = rest.takeVarint();
    const offset = rest.takeVarint();
    const key = takeNullable(rest);
    const headers = new Span().point(rest.buffer, rest.start, rest.end);
    while (rest.takeVarint() !== 0) {
      takeSized(rest);
      takeNullable(rest);
    }
    const raw = takeNullable(rest);
    const error = takeNullable(rest);
    const event = measure ? takeSized(rest, measure(rest)) : null;
    return { id, timeMs, partition, offset, key, headers, raw, error, event };
  };
}

/** The schema of the events in a file with this schema, if it has events. */
export function eventSchemaIn(envelope: string): string | undefined {
  const { type } = JSON.parse(envelope).fields.at(-1);
  return type === 'null' ? undefined : JSON.stringify(type);
}

// A record of an archive's file: an event, with all else that the log knew of it.
import { isUtf8 } from 'node:buffer';
import { type ByteWriter, Span } from '../base/bytes.ts';
import { HEADER, type Headers, type HeaderWriter, NO_HEADERS } from '../log/headers.ts';
import { REPLAY_HEADER } from '../schema/event-stamp.ts';
import type { Schema } from '../schema/schema.ts';
import { takeSized } from './container.ts';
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

/** With its headers as the file has them. */
export type StoredEnvelope = Envelope & { readonly headers: Span };

/** What these say is in the envelope's own fields. */
const LEFT_OUT = [HEADER.id, ...Object.values(REPLAY_HEADER)];

/** It has no namespace, which the event's types would otherwise take on. Records that cannot be read have no schema. */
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
  // As text, since parsing it would round a long's default.
  return JSON.stringify({ type: 'record', name: 'EvertArchived', fields }).replace('"$event"', () => event!.text);
}

function putNullable(out: ByteWriter, span: Span | null): void {
  if (span) out.varint(1).sized(span);
  else out.varint(0);
}

function takeNullable(rest: Span): Span | null {
  return rest.takeVarint() === 0 ? null : takeSized(rest);
}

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
    // Each is a block of its own, so that they need not be counted first.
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
  for (const rest = new Span().point(headers.buffer, headers.start, headers.end); rest.takeVarint() !== 0; into.count++)
    into.sized(takeSized(rest)).sized(takeNullable(rest));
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

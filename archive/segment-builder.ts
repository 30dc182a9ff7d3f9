import { crc32c } from '@node-rs/crc32';
import { ByteWriter, Span } from '../base/bytes.ts';
import { digest } from '../base/digest.ts';
import { DAY_MS } from '../base/time.ts';
import type { ArchiveConfig } from '../config/config.ts';
import { findHeader, HEADER, type Headers, HeaderWriter } from '../log/headers.ts';
import type { RecordCursor } from '../log/record-cursor.ts';
import { ContainerWriter } from '../schema/container.ts';
import { EventStamp, REPLAY_HEADER, SKEWED, type StampRules } from '../schema/event-stamp.ts';
import { bodyOf, schemaIdOf } from '../schema/frame.ts';
import { formatDate } from '../schema/instants.ts';
import { RecordLayout } from '../schema/layout.ts';
import { BySchema, MALFORMED, type Registry, Unreadable } from '../schema/registry.ts';
import { Schema } from '../schema/schema.ts';
import { jsonValueReader, type ValueReader, valueReader } from '../schema/value-reader.ts';
import { envelopeSchema, writeEnvelope } from './envelope.ts';
import { ARCHIVE_FORMAT, type FileEntry, numberText } from './manifests.ts';
import { mapConcurrently } from './object-store.ts';
import { type TextCheck, textCheck } from './text-check.ts';

/** A segment is bounded, because its writer and its readers hold all of it in memory. */
const BYTES_MAX = 32 * 2 ** 20;
const RECORDS_MAX = 100_000;
const FILES_MAX = 4096;
const NOT_TEXT = new Unreadable('one of its strings is not UTF-8');

/** A writer's schema, with what is compiled from it once. */
interface EventType {
  readonly schema: Schema;
  readonly layout: RecordLayout;
  readonly isText: TextCheck;
}

interface ReadEvent {
  readonly eventType: EventType;
  readonly body: Span;
}

interface OpenFile {
  readonly day: number;
  readonly schema: Schema | undefined;
  readonly container: ContainerWriter;
  records: number;
  firstMs: number;
  lastMs: number;
}

function eventTypeOf(schema: Schema): EventType {
  // This throws if the schema uses a type name that the envelope has too.
  new Schema(envelopeSchema(schema));
  return { schema, layout: new RecordLayout(schema.type), isText: textCheck(schema.type) };
}

/** Sorts records into files in memory: one for each date and each writer's schema. */
export class SegmentBuilder {
  private files = new Map<string, OpenFile>();
  private sizeBytes = 0;
  private records = 0;
  private readonly eventTypes: BySchema<EventType>;
  /** For a declared stream, times and ids are read by its present schema. Other topics' records carry their own. */
  private readonly stream:
    | { readonly reader: ValueReader; readonly layout: RecordLayout; readonly stamp: EventStamp }
    | undefined;
  private readonly jsonType: EventType | undefined;
  /** Gives the time and the id of a record whose fields cannot be used for that. */
  private readonly bareStamp: EventStamp;
  /** The current event, converted to the stream's present schema. */
  private readonly present = new ByteWriter();
  private readonly body = new Span();
  private readonly rest = new Span();
  private readonly headers = new HeaderWriter();
  private readonly ownId: Span;

  constructor(
    private readonly source: ArchiveConfig['from'],
    registry: Registry,
    archiveId: string,
  ) {
    this.eventTypes = new BySchema(registry, eventTypeOf);
    this.ownId = Span.of(archiveId);
    const rules: StampRules = { maxSkewMs: source.kind === 'stream' ? source.maxSkewMs : 0 };
    this.bareStamp = new EventStamp(source.topic, new RecordLayout({ type: 'record', name: '', fields: [] }), rules);
    if (source.kind !== 'stream') return;
    const { schema, format, topic } = source;
    const layout = new RecordLayout(schema.type);
    const reader = format === 'json' ? jsonValueReader(schema) : valueReader(registry, schema);
    this.stream = { reader, layout, stamp: new EventStamp(topic, layout, source) };
    this.jsonType = format === 'json' ? eventTypeOf(schema) : undefined;
  }

  get isFull(): boolean {
    return this.sizeBytes >= BYTES_MAX || this.records >= RECORDS_MAX || this.files.size >= FILES_MAX;
  }

  /** Returns false, and adds nothing, until `loadSchema` has been called for a new schema. */
  add(record: RecordCursor, nowMs: number): boolean {
    const { stream, present, jsonType } = this;
    // An event that was replayed from this archive is in it already.
    if (stream && findHeader(record.headers, REPLAY_HEADER.archive)?.equals(this.ownId)) return true;
    const eventType = jsonType ?? this.eventTypes.get(schemaIdOf(record.value));
    const reading = stream?.reader.read(record.value, present.clear());
    if (!eventType || reading === 'needs-schema') return false;
    const isPresent = reading === 'read' && stream!.layout.locate(present);
    const isBadJson = jsonType !== undefined && reading instanceof Unreadable;
    const content = isBadJson ? reading : this.eventOf(eventType, record);
    const stamp = isPresent ? stream!.stamp : this.bareStamp;
    // A stage's output already has its event time as the record's, whatever headers the stage has passed on.
    stamp.fixTime(stream ? record : { timeMs: record.timeMs, stampedOnArrival: true }, present, nowMs);
    this.write(record, stamp, content);
    return true;
  }

  async loadSchema({ value }: RecordCursor): Promise<void> {
    await this.eventTypes.load(schemaIdOf(value));
    await this.stream?.reader.load(value);
  }

  /** Finishes the files as the segment with this number, and starts an empty one. */
  take(number: number): Promise<{ entry: FileEntry; bytes: Buffer }[]> {
    const files = [...this.files.values()];
    this.files = new Map();
    this.sizeBytes = 0;
    this.records = 0;
    return mapConcurrently(files, async ({ day, schema, container, records, firstMs, lastMs }, index) => {
      const bytes = await container.finish();
      const key = `${schema ? '' : '_unreadable/'}date=${formatDate(day)}/${numberText(number)}-${index}.avro`;
      const entry = { key, records, firstMs, lastMs, schema: schema && digest(schema.text), crc32c: crc32c(bytes) };
      return { entry, bytes };
    });
  }

  /** An Avro event is archived in its writer's schema, and a JSON event in the stream's present one. */
  private eventOf(eventType: EventType | Unreadable, { value }: RecordCursor): ReadEvent | Unreadable {
    if (eventType instanceof Unreadable) return eventType;
    if (this.jsonType) return { eventType, body: this.present };
    const body = bodyOf(value!, this.body);
    if (!eventType.layout.locate(body)) return MALFORMED;
    return eventType.isText(bodyOf(value!, this.rest)) ? { eventType, body } : NOT_TEXT;
  }

  private write(record: RecordCursor, stamp: EventStamp, content: ReadEvent | Unreadable): void {
    const { timeMs } = stamp;
    const read = content instanceof Unreadable ? undefined : content;
    const error = content instanceof Unreadable ? Span.of(content.reason) : null;
    const schemaId = read && !this.jsonType ? schemaIdOf(record.value) : undefined;
    const file = this.fileFor(timeMs, read?.eventType.schema, schemaId);
    const id = (!this.stream && findHeader(record.headers, HEADER.id)) || stamp.fixId(record, this.present);
    const { offset, key, source, value } = record;
    const raw = error || this.jsonType ? value : null;
    const headers: Headers = stamp.skewed
      ? this.headers.startFrom(record.headers).add(HEADER.mark, SKEWED)
      : record.headers;
    const out = file.container.records;
    const before = out.end;
    const envelope = { id, timeMs, partition: source.partition, offset, key, raw, error, event: read?.body ?? null };
    writeEnvelope(envelope, headers, out);
    file.container.endRecord();
    this.records++;
    file.records++;
    file.firstMs = Math.min(file.firstMs, timeMs);
    file.lastMs = Math.max(file.lastMs, timeMs);
    this.sizeBytes += out.end - before;
  }

  private fileFor(timeMs: number, schema: Schema | undefined, schemaId: number | undefined): OpenFile {
    const day = Math.floor(timeMs / DAY_MS);
    const name = `${day} ${schema ? schemaId : 'unreadable'}`;
    let file = this.files.get(name);
    if (file) return file;
    const metadata = {
      'avro.schema': envelopeSchema(schema),
      'evert.version': String(ARCHIVE_FORMAT),
      'evert.topic': this.source.topic,
      ...(schemaId !== undefined && { 'evert.schema.id': String(schemaId) }),
    };
    file = { day, schema, container: new ContainerWriter(metadata), records: 0, firstMs: timeMs, lastMs: timeMs };
    this.files.set(name, file);
    this.sizeBytes += metadata['avro.schema'].length;
    return file;
  }
}

import { ByteWriter, Span } from '../../base/bytes.ts';
import { EvertError } from '../../base/errors.ts';
import { HEADER, headerValues } from '../../log/headers.ts';
import type { RecordCursor } from '../../log/record-cursor.ts';
import { EventStamp } from '../../schema/event-stamp.ts';
import { bodyOf, schemaIdOf } from '../../schema/frame.ts';
import { Incomputable } from '../../schema/incomputable.ts';
import { RecordLayout } from '../../schema/layout.ts';
import { BySchema, MALFORMED, type Registry, Unreadable } from '../../schema/registry.ts';
import { Schema } from '../../schema/schema.ts';
import { findField } from '../../schema/types.ts';
import { jsonValueReader, type ValueReader } from '../../schema/value-reader.ts';
import { lostLiteral } from '../../sql/lost-literal.ts';
import type { DocumentChange, FieldValue } from '../backends/backend.ts';
import { withoutNul } from '../backends/field-values.ts';
import { SHARDS_AHEAD_MAX, shardAt, shardOf } from '../backends/time-series.ts';
import type { Definition } from './definition.ts';
import { conditionReader, type FieldReader, fieldReader, ifPresent } from './field-readers.ts';
import { pathsLacking, roundedPath } from './source-schema.ts';
import { withWhereTypes } from './where-types.ts';

const NO_TIME = new Unreadable('it has no time to shard it by');
const STRAY_TIME = new Unreadable(
  `its time is before 1970, or more than ${SHARDS_AHEAD_MAX} shards after its record's`,
);

function documentOf(record: RecordCursor, id: string, values: DocumentChange['values']): DocumentChange {
  return { id: withoutNul(id), values, partition: record.source.partition, offset: record.offset };
}

/** Makes documents from the records that were written with one schema. */
class DocumentReader {
  /** Describes a literal of `where` that is not valid for this schema's types. */
  readonly lostLiteral: string | undefined;
  /** Whether the schema lacks a field, or has one that the generation would round. */
  readonly isDoubtful: boolean;
  private readonly layout: RecordLayout;
  private readonly readers: readonly FieldReader[];
  private readonly matches: ((body: Span) => boolean) | undefined;
  private readonly stamp: EventStamp;
  private readonly body = new Span();
  private readonly fromJson: ValueReader | undefined;
  private readonly converted = new ByteWriter();

  constructor(
    private readonly definition: Definition,
    writer: Schema,
  ) {
    const { topic, idField, fields, where, whereTypes } = definition;
    this.fromJson = definition.jsonSchema ? jsonValueReader(writer) : undefined;
    this.isDoubtful =
      pathsLacking(definition, writer.type).length > 0 || roundedPath(definition, writer.type) !== undefined;
    this.lostLiteral = where && whereTypes && lostLiteral([where], writer.type, whereTypes);
    this.layout = new RecordLayout(
      where ? withWhereTypes(writer.type, whereTypes, this.lostLiteral !== undefined) : writer.type,
    );
    this.readers = fields.map((field) => fieldReader(this.layout, field));
    this.matches = where && conditionReader(this.layout, where);
    const id = idField ? ifPresent(() => findField(writer.type, idField, topic)) : undefined;
    this.stamp = new EventStamp(topic, this.layout, { id, maxSkewMs: 0 });
  }

  /** Returns undefined when the index's `where` leaves the record out. */
  read(record: RecordCursor): DocumentChange | Unreadable | undefined {
    if (this.fromJson && this.fromJson.read(record.value, this.converted.clear()) !== 'read') return MALFORMED;
    const body = this.fromJson ? this.converted : bodyOf(record.value!, this.body);
    if (!this.layout.locate(body)) return MALFORMED;
    try {
      if (this.matches && !this.matches(body)) return undefined;
    } catch (error) {
      if (error instanceof Incomputable) return new Unreadable(`its where cannot be computed: ${error.message}`);
      throw error;
    }
    const values: FieldValue[] = [];
    try {
      for (const read of this.readers) values.push(read(body));
    } catch (error) {
      if (!(error instanceof Incomputable)) throw error;
      const { path, column = path } = this.definition.fields[values.length]!;
      return new Unreadable(`its ${column} ${error.message}`);
    }
    return documentOf(record, this.idOf(record, body), values);
  }

  private idOf(record: RecordCursor, body: Span): string {
    const { kind } = this.definition;
    let id: string | undefined;
    if (kind === 'table') id = record.key?.text();
    else if (kind === 'join') id = headerValues(record.headers, HEADER.id).at(-1);
    return id ?? this.stamp.fixId(record, body).text();
  }
}

/** A table's row that does not match `where`, or cannot be read, gives a removal, or its old version would stay. */
export interface Outcome {
  readonly document: DocumentChange | undefined;
  readonly problem?: Unreadable;
}

/** Makes documents from the records of a topic, whichever schemas they were written with. */
export class DocumentSource {
  /** The events of earlier shards have expired, and are left out without counting as rejected. */
  firstShard = 0;
  /** Until the generation is ready, a schema that lacks a label may be from before the label, and not from after it. */
  isReady = false;
  /** While it is set, a schema that does not fit the definition is asked for, even if it has been loaded. */
  hasDoubts = false;
  private readonly readers: BySchema<DocumentReader>;
  private readonly jsonReader: DocumentReader | undefined;

  constructor(
    registry: Registry,
    private readonly definition: Definition,
    private readonly replaceAdvice = 'rebuild the index',
  ) {
    const { jsonSchema } = definition;
    this.readers = new BySchema(registry, (writer) => new DocumentReader(definition, writer));
    this.jsonReader = jsonSchema ? new DocumentReader(definition, new Schema(jsonSchema)) : undefined;
  }

  read(record: RecordCursor): Outcome | 'needs-schema' {
    const reader = this.jsonReader ?? this.readers.get(schemaIdOf(record.value));
    if (!reader) return 'needs-schema';
    if (this.hasDoubts && reader instanceof DocumentReader && reader.isDoubtful) return 'needs-schema';
    if (this.isReady && reader instanceof DocumentReader && reader.lostLiteral) {
      const fix = `Write a valid value in where, and ${this.replaceAdvice}.`;
      throw new EvertError('INDEX_REFUSED', `its where cannot be computed: ${reader.lostLiteral}`, fix);
    }
    const read = reader instanceof Unreadable ? reader : reader.read(record);
    if (read && !(read instanceof Unreadable))
      return this.definition.timeSeries ? this.inSeries(read, record) : { document: read };
    const id = this.definition.kind === 'table' ? record.key?.text() : undefined;
    if (id === undefined) return { document: undefined, problem: read };
    return { document: documentOf(record, id, null), problem: record.value ? read : undefined };
  }

  async loadSchema(record: RecordCursor): Promise<void> {
    await this.readers.load(schemaIdOf(record.value));
  }

  /** Rejects stray times, because each would make a shard, and one far ahead would outlive any retention. */
  private inSeries(document: DocumentChange, record: RecordCursor): Outcome {
    const shard = shardOf(this.definition, document);
    if (Number.isNaN(shard)) return { document: undefined, problem: NO_TIME };
    if (shard < 0 || shard > shardAt(this.definition.timeSeries!, record.timeMs) + SHARDS_AHEAD_MAX)
      return { document: undefined, problem: STRAY_TIME };
    return { document: shard < this.firstShard ? undefined : document };
  }
}

import { ByteWriter, Span } from '../base/bytes.ts';
import { EvertError, hasCode } from '../base/errors.ts';
import { HEADER, headerValues } from '../log/headers.ts';
import type { RecordCursor } from '../log/record-cursor.ts';
import { EventStamp } from '../schema/event-stamp.ts';
import { bodyOf, schemaIdOf } from '../schema/frame.ts';
import { clockOf, formatTimestamp } from '../schema/instants.ts';
import { RecordLayout } from '../schema/layout.ts';
import { BySchema, MALFORMED, type Registry, Unreadable } from '../schema/registry.ts';
import { Schema } from '../schema/schema.ts';
import { type JsonObject, jsonWriter } from '../schema/to-json.ts';
import { describeType, type FieldPath, findField } from '../schema/types.ts';
import { jsonValueReader, type ValueReader } from '../schema/value-reader.ts';
import { canIndex, type Definition, type IndexField } from './definition.ts';
import type { Scalar } from './field-values.ts';

export interface Document {
  readonly id: string;
  /** In the order of the definition's fields. Null removes the document. */
  readonly values: readonly (Scalar | null)[] | null;
}

type FieldReader = (body: Span) => Scalar | null;

/** Makes documents from the records of one writer's schema. It decodes only the fields that are indexed. */
class DocumentReader {
  private readonly layout: RecordLayout;
  private readonly readers: readonly FieldReader[];
  private readonly stamp: EventStamp;
  private readonly body = new Span();
  private readonly fromJson: ValueReader | undefined;
  private readonly converted = new ByteWriter();

  constructor(
    private readonly definition: Definition,
    private readonly writer: Schema,
  ) {
    const { topic, idField, fields } = definition;
    this.fromJson = definition.jsonSchema ? jsonValueReader(writer) : undefined;
    this.layout = new RecordLayout(writer.type);
    this.readers = fields.map((field) => this.fieldReader(field));
    this.stamp = new EventStamp(topic, this.layout, { id: idField ? this.find(idField) : undefined, maxSkewMs: 0 });
  }

  /** Undefined when the record's bytes do not fit the schema. */
  read(record: RecordCursor): Document | undefined {
    if (this.fromJson && this.fromJson.read(record.value, this.converted.clear()) !== 'read') return undefined;
    const body = this.fromJson ? this.converted : bodyOf(record.value!, this.body);
    if (!this.layout.locate(body)) return undefined;
    return { id: this.idOf(record, body), values: this.readers.map((read) => read(body)) };
  }

  private idOf(record: RecordCursor, body: Span): string {
    const { kind } = this.definition;
    const id =
      kind === 'table'
        ? record.key?.text()
        : kind === 'join'
          ? headerValues(record.headers, HEADER.id).at(-1)
          : undefined;
    return id ?? this.stamp.fixId(record, body).text();
  }

  /** Records from before a field was added do not have it. */
  private find(path: string): FieldPath | undefined {
    try {
      return findField(this.writer.type, path, this.definition.topic);
    } catch (error) {
      if (hasCode(error, 'BAD_SCHEMA')) return undefined;
      throw error;
    }
  }

  private fieldReader({ path, type: as }: IndexField): FieldReader {
    const field = this.find(path);
    if (!field) return () => null;
    const { type } = field;
    if (!canIndex(type, as)) {
      throw new EvertError(
        'BAD_SCHEMA',
        `its ${path} is of type ${describeType(type)}, not ${as}`,
        'Rebuild the index.',
      );
    }
    const find = this.layout.finder(field);
    if (type.type === 'string') {
      return (body) => {
        const at = find(body);
        const length = at?.takeVarint() ?? 0;
        return at?.buffer.toString('utf8', at.start, at.start + length) ?? null;
      };
    }
    const single = Schema.of({ type: 'record', name: 'evert.IndexedValue', fields: [{ name: 'value', type }] });
    const isPlainMs = as === 'time' && type.type === 'long' && !clockOf(type);
    const toJson = isPlainMs
      ? (ms: unknown) => formatTimestamp(ms as bigint, { digits: 3, local: false })
      : jsonWriter(type);
    return (body) => {
      const at = find(body);
      return at && (toJson(single.decode(at).value) as Scalar);
    };
  }
}

/** A row that cannot be read is a removal too, or its old version would stay. */
export interface Outcome {
  readonly document: Document | undefined;
  readonly problem?: Unreadable;
}

/** Makes documents from the records of a topic, whoever wrote them. */
export class DocumentSource {
  private readonly readers: BySchema<DocumentReader>;
  private readonly jsonReader: DocumentReader | undefined;

  constructor(
    registry: Registry,
    private readonly definition: Definition,
  ) {
    const { namespace, jsonSchema } = definition;
    this.readers = new BySchema(registry.of(namespace), (writer) => new DocumentReader(definition, writer));
    this.jsonReader = jsonSchema ? new DocumentReader(definition, new Schema(jsonSchema)) : undefined;
  }

  read(record: RecordCursor): Outcome | 'needs-schema' {
    const reader = this.jsonReader ?? this.readers.get(schemaIdOf(record.value));
    if (!reader) return 'needs-schema';
    const document = reader instanceof Unreadable ? undefined : reader.read(record);
    if (document) return { document };
    const id = this.definition.kind === 'table' ? record.key?.text() : undefined;
    const problem = reader instanceof Unreadable ? reader : MALFORMED;
    if (id === undefined) return { document: undefined, problem };
    return { document: { id, values: null }, problem: record.value ? problem : undefined };
  }

  async loadSchema(record: RecordCursor): Promise<void> {
    await this.readers.load(schemaIdOf(record.value));
  }
}

/** Makes the function that gives a document's JSON. A dotted field is nested, as it is in its record. */
export function documentWriter(fields: readonly IndexField[]): (values: readonly (Scalar | null)[]) => string {
  // One object serves every document: only its leaves change.
  const document: JsonObject = {};
  const leaves = fields.map(({ path }) => {
    const names = path.split('.');
    let within = document;
    for (const name of names.slice(0, -1)) {
      if (!Object.hasOwn(within, name)) within[name] = {};
      within = within[name] as JsonObject;
    }
    within[names.at(-1)!] = null;
    return { within, name: names.at(-1)! };
  });
  return (values) => {
    for (let index = 0; index < leaves.length; index++) leaves[index]!.within[leaves[index]!.name] = values[index]!;
    return JSON.stringify(document);
  };
}

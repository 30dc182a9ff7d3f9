// Reads the records of an Avro container file as events of a stream.
import { ByteWriter, type Span } from '../base/bytes.ts';
import { EvertError } from '../base/errors.ts';
import { type Block, ContainerReader } from '../schema/container.ts';
import { jsonReader } from '../schema/from-json.ts';
import { RecordLayout } from '../schema/layout.ts';
import { Mismatch, UNKNOWN_FIELDS_FIX } from '../schema/mismatch.ts';
import { conversion } from '../schema/projection.ts';
import { MALFORMED } from '../schema/registry.ts';
import { Schema } from '../schema/schema.ts';
import { jsonWriter } from '../schema/to-json.ts';
import type { Field } from '../schema/types.ts';
import { withGathered } from '../schema/unknown-fields.ts';
import { BadEntry, type Entry, type EventRules } from './entries.ts';

const DAMAGED = new BadEntry("the record does not follow the file's schema", 'Write the file again.');

/** Turns a record of the file into the bytes of the stream's schema. */
type Resolve = (record: Span) => Span | BadEntry;

/** Adds the writer's unknown fields to the map `into` of each record that `resolve` gives. */
function gathering(resolve: Resolve, writer: Schema, target: Schema, unknown: readonly Field[], into: string): Resolve {
  const { type } = target.type.fields.find(({ name }) => name === into)!;
  const mapToJson = jsonWriter(type);
  const mapFromJson = jsonReader(type);
  const writers = unknown.map(({ name, type }) => ({ name, toJson: jsonWriter(type) }));
  const out = new ByteWriter();
  return (record) => {
    const resolved = resolve(record);
    if (resolved instanceof BadEntry) return resolved;
    const written = writer.decode(record);
    const event = target.decode(resolved);
    const found = writers.map(({ name, toJson }): [string, unknown] => [name, toJson(written[name])]);
    try {
      event[into] = mapFromJson(withGathered((mapToJson(event[into]) ?? {}) as object, found, into));
    } catch (error) {
      if (!(error instanceof Mismatch)) throw error;
      return new BadEntry(`the event ${error.message}`, error.fix);
    }
    target.encode(event, out.clear());
    return out;
  };
}

function resolver(writer: Schema, { schema, unknownFields }: EventRules): Resolve {
  const known = new Set(schema.type.fields.flatMap(({ name, aliases = [] }) => [name, ...aliases]));
  const unknown = writer.type.fields.filter(({ name }) => !known.has(name));
  if (unknown[0] && unknownFields?.kind === 'reject')
    throw new EvertError(
      'BAD_INPUT',
      `the file's schema has an unknown field "${unknown[0].name}"`,
      UNKNOWN_FIELDS_FIX,
    );
  const convert = conversion(writer.type, schema.type);
  const out = new ByteWriter();
  const resolve: Resolve = (record) => {
    const outcome = convert(record, out.clear());
    if (outcome === 'read') return out;
    return outcome === MALFORMED
      ? DAMAGED
      : new BadEntry(outcome.reason, "Correct the record, or change the stream's schema.");
  };
  const gathers = unknown.length > 0 && unknownFields?.kind === 'gather';
  return gathers ? gathering(resolve, writer, schema, unknown, unknownFields.into) : resolve;
}

/** Makes the function that gives the record at the start of a span. A block holds records with nothing between them. */
function recordSlicer({ type }: Schema): (rest: Span) => Span {
  const layout = new RecordLayout({ type: 'record', name: 'Block', fields: [{ name: 'first', type }] });
  const slice = layout.slicer({ names: ['first'], type });
  return (rest) => slice(rest)!;
}

interface Readers {
  readonly slice: (rest: Span) => Span;
  readonly resolve: Resolve;
}

/** The span of an entry is used again for the next. */
export class AvroRecords {
  isLost = false;
  private readonly container = new ContainerReader();
  private readers: Readers | undefined;
  private count = 0;

  constructor(private readonly rules: EventRules) {}

  /** Gives the records a block at a time, so that only one block is inflated at once. */
  async *blocks(chunk: Buffer | undefined): AsyncGenerator<Iterable<Entry>> {
    const { container } = this;
    try {
      for await (const block of container.push(chunk)) {
        yield this.entries(block, this.prepare());
        if (this.isLost) return;
      }
      // A file with no records must have a fitting schema too.
      if (!chunk) this.prepare();
    } catch (error) {
      if (!(error instanceof EvertError)) throw error;
      yield [this.lose(new BadEntry(error.message, error.fix))];
    }
  }

  private prepare(): Readers {
    if (this.readers) return this.readers;
    const writer = new Schema(this.container.metadata['avro.schema'] ?? '');
    this.readers = { slice: recordSlicer(writer), resolve: resolver(writer, this.rules) };
    return this.readers;
  }

  private *entries({ count, records }: Block, { slice, resolve }: Readers): Iterable<Entry> {
    for (let left = count; left > 0; left--) {
      const record = slice(records);
      if (!(record.length >= 0 && record.end <= records.end)) return yield this.lose(DAMAGED);
      records.start = record.end;
      yield { line: 0, item: ++this.count, event: resolve(record) };
    }
    if (records.length > 0) yield this.lose(DAMAGED);
  }

  private lose(event: BadEntry): Entry {
    this.isLost = true;
    return { line: 0, item: this.readers && this.count + 1, event };
  }
}

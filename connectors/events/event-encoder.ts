import { ByteWriter, Span } from '../../base/bytes.ts';
import { EvertError } from '../../base/errors.ts';
import type { StreamConfig } from '../../config/config.ts';
import type { Headers } from '../../log/headers.ts';
import { Outbox } from '../../log/outbox.ts';
import { partitionFor } from '../../log/partitioner.ts';
import { bodyOf, startFrame } from '../../schema/frame.ts';
import { jsonReader, Misfit } from '../../schema/from-json.ts';
import { KeyReader, keySource } from '../../schema/key-text.ts';
import { RecordLayout } from '../../schema/layout.ts';
import { jsonWriter } from '../../schema/to-json.ts';

export const EVENT_BYTES_MAX = 2 ** 20;

/** Checks events in JSON against a stream's schema, and gathers them as its records. */
export class EventEncoder {
  readonly outbox: Outbox;
  count = 0;
  private readonly read: (json: unknown) => unknown;
  private readonly layout: RecordLayout;
  private readonly key: KeyReader | undefined;
  private readonly toJson: ((value: unknown) => unknown) | undefined;
  private readonly value = new ByteWriter(4096);
  private readonly body = new Span();
  /** Events with no key take the partitions in turn, and short runs should not all start at the first. */
  private readonly firstTurn = Math.floor(Math.random() * 1024);

  constructor(
    readonly stream: StreamConfig,
    private readonly schemaId: number,
  ) {
    const { topic, partitions, schema, key } = stream;
    this.outbox = new Outbox(topic, partitions);
    this.read = jsonReader(schema.type);
    this.layout = new RecordLayout(schema.type);
    this.key =
      key &&
      new KeyReader(
        this.layout,
        key.map((field) => keySource(field)),
      );
    this.toJson = stream.format === 'json' ? jsonWriter(schema.type) : undefined;
  }

  add(json: unknown, place: () => string, timeMs = Date.now(), headers?: Headers): void {
    const { value, body, outbox } = this;
    try {
      this.stream.schema.encode(this.read(json), startFrame(value, this.schemaId));
      if (value.length > EVENT_BYTES_MAX)
        throw new Misfit(`is larger than ${EVENT_BYTES_MAX} bytes`, 'Make it smaller.');
    } catch (error) {
      if (!(error instanceof Misfit)) throw error;
      const subject = error.path.length > 0 ? `field ${error.path.join('.')}` : 'the event';
      throw new EvertError('BAD_INPUT', `${place()}: ${subject} ${error.message}`, error.fix);
    }
    this.layout.locate(bodyOf(value, body));
    const key = this.key?.read(body) ?? null;
    const partition = key ? partitionFor(key, outbox.partitions) : (this.firstTurn + this.count) % outbox.partitions;
    const stored = this.toJson ? Span.of(JSON.stringify(this.toJson(this.stream.schema.decode(body)))) : value;
    outbox.add(partition, timeMs, key, stored, headers);
    this.count++;
  }
}

// Encodes what steps return as Avro of the output's schema.

import { ByteWriter, Span } from '../base/bytes.ts';
import { digest } from '../base/digest.ts';
import { EVENT_BYTES_MAX } from '../schema/frame.ts';
import { jsonReader } from '../schema/from-json.ts';
import { fail } from '../schema/incomputable.ts';
import { KeyReader } from '../schema/keys/key-text.ts';
import { RecordLayout } from '../schema/layout.ts';
import { jsonWriter } from '../schema/to-json.ts';
import { formatType } from '../schema/types.ts';
import type { StepsPlan } from './plan.ts';
import type { Fields } from './step.ts';

export interface Encoded {
  readonly body: Span;
  /** It is undefined if the output has no key of its own, and so keeps the input's. */
  readonly key: Span | null | undefined;
}

/** Converts a value to JSON. Dates and undefined go as in `JSON.stringify`, and a bigint becomes its digits. */
function plain(value: unknown, leftOut: readonly string[] = []): unknown {
  if (typeof value !== 'object' || value === null) return typeof value === 'bigint' ? String(value) : value;
  if (value instanceof Date) return value.toJSON() ?? fail('the output has an invalid Date');
  if (value instanceof Map || value instanceof Set)
    fail('the output has a Map or a Set, and not an object or an array');
  if (Array.isArray(value)) return value.map((item) => plain(item ?? null));
  const fields: Fields = Object.create(null);
  for (const [name, inner] of Object.entries(value))
    if (inner !== undefined && !leftOut.includes(name)) fields[name] = plain(inner);
  return fields;
}

const copyOf = (span: Span): Span => Span.of(Buffer.from(span.view()));

export class OutputEncoder {
  /** It is stored with a fold's row, to show whether the schema has changed since. */
  readonly schemaDigest: string;
  private readonly fromJson: (json: unknown) => unknown;
  private readonly toJson: (value: unknown) => unknown;
  private readonly layout: RecordLayout;
  private readonly key: KeyReader | undefined;
  /** The input's fields that the output lacks. Any other unknown field is a mistake. */
  private readonly leftOut: readonly string[];
  private readonly body = new ByteWriter(1024);

  constructor(private readonly plan: StepsPlan) {
    const { output, event, key } = plan;
    this.fromJson = jsonReader(output.type);
    this.toJson = jsonWriter(output.type);
    this.schemaDigest = digest(formatType(output.type), 8);
    this.layout = new RecordLayout(output.type);
    this.key = key && new KeyReader(this.layout, key);
    const kept = output.type.fields.map(({ name }) => name.toLowerCase());
    this.leftOut = event.type.fields.map(({ name }) => name).filter((name) => !kept.includes(name.toLowerCase()));
  }

  encode(given: Fields): Encoded {
    const { body } = this;
    this.plan.output.encode(this.fromJson(plain(given, this.leftOut)), body.clear());
    if (body.length > EVENT_BYTES_MAX) fail(`the output is larger than ${EVENT_BYTES_MAX} bytes`);
    if (this.key) this.layout.locate(body);
    const key = this.key?.read(body);
    return { body: copyOf(body), key: key && copyOf(key) };
  }

  /** Converts a row that was stored under an earlier schema to the present one. */
  adapt(row: unknown): unknown {
    const { output } = this.plan;
    output.encode(jsonReader(output.type, 'ignore')(row), this.body.clear());
    return this.toJson(output.decode(this.body));
  }

  /** Gives the JSON that a reader of the output would see. */
  decode({ body }: Encoded): unknown {
    return this.toJson(this.plan.output.decode(body));
  }
}

// From what steps return to the output's Avro.

import { ByteWriter, Span } from '../base/bytes.ts';
import { digest } from '../base/digest.ts';
import { EVENT_BYTES_MAX } from '../schema/frame.ts';
import { jsonReader } from '../schema/from-json.ts';
import { fail } from '../schema/incomputable.ts';
import { KeyReader } from '../schema/keys/key-text.ts';
import { RecordLayout } from '../schema/layout.ts';
import { jsonWriter } from '../schema/to-json.ts';
import type { StepsPlan } from './plan.ts';
import type { Fields } from './step.ts';

export interface Encoded {
  readonly body: Span;
  /** Undefined where the output has no key of its own. */
  readonly key: Span | null | undefined;
}

/** Dates and undefined go as in JSON, and a bigint as its digits. */
function plain(value: unknown, leftOut: readonly string[] = []): unknown {
  if (typeof value !== 'object' || value === null) return typeof value === 'bigint' ? String(value) : value;
  if (value instanceof Date) return value.toJSON();
  if (Array.isArray(value)) return value.map((item) => plain(item ?? null));
  const fields: Fields = Object.create(null);
  for (const [name, inner] of Object.entries(value))
    if (inner !== undefined && !leftOut.includes(name)) fields[name] = plain(inner);
  return fields;
}

const copyOf = (span: Span): Span => Span.of(Buffer.from(span.view()));

export class OutputEncoder {
  /** Stands for the schema. */
  readonly shape: string;
  private readonly read: (json: unknown) => unknown;
  private readonly write: (value: unknown) => unknown;
  private readonly layout: RecordLayout;
  private readonly key: KeyReader | undefined;
  /** The input's fields that the output lacks. Any other unknown field is a mistake. */
  private readonly leftOut: readonly string[];
  private readonly body = new ByteWriter(1024);

  constructor(private readonly plan: StepsPlan) {
    const { output, event, key } = plan;
    [this.read, this.write] = [jsonReader(output.type), jsonWriter(output.type)];
    this.shape = digest(output.text, 8);
    this.layout = new RecordLayout(output.type);
    this.key = key && new KeyReader(this.layout, key);
    const kept = output.type.fields.map(({ name }) => name.toLowerCase());
    this.leftOut = event.type.fields.map(({ name }) => name).filter((name) => !kept.includes(name.toLowerCase()));
  }

  encode(given: Fields): Encoded {
    const { body } = this;
    this.plan.output.encode(this.read(plain(given, this.leftOut)), body.clear());
    if (body.length > EVENT_BYTES_MAX) fail(`the output is larger than ${EVENT_BYTES_MAX} bytes`);
    if (this.key) this.layout.locate(body);
    const key = this.key?.read(body);
    return { body: copyOf(body), key: key && copyOf(key) };
  }

  /** A row that was stored under an earlier schema, as this one has it. */
  adapt(row: unknown): unknown {
    const { output } = this.plan;
    output.encode(jsonReader(output.type, 'ignore')(row), this.body.clear());
    return this.write(output.decode(this.body));
  }

  /** As a reader of the output would see it. */
  decode({ body }: Encoded): unknown {
    return this.write(this.plan.output.decode(body));
  }
}

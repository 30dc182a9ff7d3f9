// From what steps return to the output's Avro.
import { ByteWriter, Span } from '../../../base/bytes.ts';
import { isMapping } from '../../../base/mapping.ts';
import { EVENT_BYTES_MAX } from '../../../schema/frame.ts';
import { jsonReader, Misfit } from '../../../schema/from-json.ts';
import { KeyReader } from '../../../schema/key-text.ts';
import { RecordLayout } from '../../../schema/layout.ts';
import { jsonWriter } from '../../../schema/to-json.ts';
import { fail } from '../../../sql/values.ts';
import type { OperatorPlan } from '../operator-plan.ts';
import type { Fields } from './step.ts';

export interface Encoded {
  readonly body: Span;
  /** Undefined where the output has no key of its own. */
  readonly key: Span | null | undefined;
}

/** Dates and undefined go as in JSON. What that would refuse or turn into null goes as text. */
function plain(_: string, value: unknown): unknown {
  return typeof value === 'bigint' || (typeof value === 'number' && !Number.isFinite(value)) ? String(value) : value;
}

const copyOf = (span: Span): Span => Span.of(Buffer.from(span.view()));

export class OutputEncoder {
  private readonly read: (json: unknown) => unknown;
  private readonly write: (value: unknown) => unknown;
  private readonly layout: RecordLayout;
  private readonly key: KeyReader | undefined;
  /** The input's fields that the output lacks. Any other unknown field is a mistake. */
  private readonly leftOut: readonly string[];
  private readonly body = new ByteWriter(1024);

  constructor(private readonly plan: OperatorPlan) {
    const { output, event, key } = plan;
    [this.read, this.write] = [jsonReader(output.type), jsonWriter(output.type)];
    this.layout = new RecordLayout(output.type);
    this.key = key && new KeyReader(this.layout, key);
    const kept = output.type.fields.map(({ name }) => name.toLowerCase());
    this.leftOut = event.type.fields.map(({ name }) => name).filter((name) => !kept.includes(name.toLowerCase()));
  }

  encode(given: Fields): Encoded {
    const { body } = this;
    try {
      const json: unknown = JSON.parse(JSON.stringify(given, plain));
      if (isMapping(json)) for (const name of this.leftOut) delete json[name];
      this.plan.output.encode(this.read(json), body.clear());
    } catch (error) {
      if (!(error instanceof Misfit)) throw error;
      fail(`${error.path.length > 0 ? `the output's field ${error.path.join('.')}` : 'the output'} ${error.message}`);
    }
    if (body.length > EVENT_BYTES_MAX) fail(`the output is larger than ${EVENT_BYTES_MAX} bytes`);
    if (this.key) this.layout.locate(body);
    const key = this.key?.read(body);
    return { body: copyOf(body), key: key && copyOf(key) };
  }

  /** As a reader of the output would see it. */
  decode({ body }: Encoded): unknown {
    return this.write(this.plan.output.decode(body));
  }
}

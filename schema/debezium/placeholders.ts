// Postgres leaves a large value out of an update that does not change it, and Debezium writes a placeholder there.
import { createHash } from 'node:crypto';
import { ByteWriter, Span } from '../../base/bytes.ts';
import { jsonReader, Mismatch } from '../from-json.ts';
import { RecordLayout } from '../layout.ts';
import { Schema } from '../schema.ts';
import { type AvroType, type RecordType, withoutNull } from '../types.ts';

export const PLACEHOLDER = '__debezium_unavailable_value';

/** In an array of UUIDs, the placeholder is the UUID of version 3 that Java derives from its text. */
function placeholderUuid(): string {
  const hash = createHash('md5').update(PLACEHOLDER).digest();
  hash[6] = (hash[6]! & 0x0f) | 0x30;
  hash[8] = (hash[8]! & 0x3f) | 0x80;
  return hash.toString('hex').replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
}

/** The placeholder's forms in a type, as plain JSON. */
function formsIn(declared: AvroType): unknown[] {
  const type = withoutNull(declared);
  const bytes = Buffer.from(PLACEHOLDER);
  const hstore = { [PLACEHOLDER]: PLACEHOLDER };
  const encoded = (['base64', 'hex'] as const).map((encoding) => bytes.toString(encoding));
  if (type.type === 'string') return [PLACEHOLDER, JSON.stringify(hstore), ...encoded];
  if (type.type === 'bytes') return [encoded[0]];
  if (type.type === 'map') return [hstore];
  if (type.type !== 'array') return [];
  return [[...bytes], [placeholderUuid()], ...formsIn(type.items).map((form) => [form])];
}

function encodedForms(type: AvroType): Span[] {
  const forms = formsIn(type);
  if (forms.length === 0) return [];
  const holder = Schema.of({ type: 'record', name: 'evert.Placeholder', fields: [{ name: 'value', type }] });
  const read = jsonReader(holder.type);
  return forms.flatMap((value) => {
    const out = new ByteWriter();
    try {
      holder.encode(read({ value }), out);
    } catch (error) {
      if (error instanceof Mismatch) return [];
      throw error;
    }
    return [out];
  });
}

/** Finds the placeholders in rows of one type, and puts the earlier values in their place. */
export class Placeholders {
  private readonly forms: readonly (readonly Span[])[];
  private readonly layout: RecordLayout;
  private readonly earlierLayout: RecordLayout;
  private readonly value = new Span();

  constructor(private readonly record: RecordType) {
    this.forms = record.fields.map(({ type }) => encodedForms(type));
    this.layout = new RecordLayout(record);
    this.earlierLayout = new RecordLayout(record);
  }

  /** Gives the name of the first field that holds a placeholder. */
  firstIn(row: Span): string | undefined {
    this.layout.locate(row);
    return this.record.fields.find((_, index) => this.isPlaceholder(row, index))?.name;
  }

  fill(row: Span, earlier: Span, out: ByteWriter): void {
    this.layout.locate(row);
    this.earlierLayout.locate(earlier);
    for (let index = 0; index < this.forms.length; index++) {
      const isKept = this.isPlaceholder(row, index);
      out.span(isKept ? this.valueAt(this.earlierLayout, earlier, index) : this.valueAt(this.layout, row, index));
    }
  }

  private isPlaceholder(row: Span, index: number): boolean {
    const value = this.valueAt(this.layout, row, index);
    return this.forms[index]!.some((form) => form.equals(value));
  }

  private valueAt({ starts }: RecordLayout, { buffer, start }: Span, index: number): Span {
    return this.value.point(buffer, start + starts[index]!, start + starts[index + 1]!);
  }
}

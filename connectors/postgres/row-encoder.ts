import { ByteWriter, Span } from '../../base/bytes.ts';
import { EvertError } from '../../base/errors.ts';
import type { KeyPart } from '../../log/cuts.ts';
import { startFrame } from '../../schema/frame.ts';
import { type KeyWriter, keyKindOf, keyWriter } from '../../schema/key-text.ts';
import { Schema } from '../../schema/schema.ts';
import { avroName, type Field, nullable } from '../../schema/types.ts';
import { type Cells, NULL_CELL, UNCHANGED_CELL } from './cells.ts';
import { columnType, type Encode } from './column-types.ts';

export interface Column {
  readonly name: string;
  readonly typeOid: number;
}

/** Appends the Avro bytes that a field had in the row's previous version. */
export type Carry = (field: Field, out: ByteWriter) => void;

/** Makes a table's keys and Avro records from the text of its rows. */
export class RowEncoder {
  readonly schema: Schema;
  readonly key: readonly KeyPart[];
  private readonly encoders: readonly Encode[];
  private readonly isKey: readonly boolean[];
  private readonly keyColumns: readonly { readonly index: number; readonly write: KeyWriter }[];
  private readonly value = new ByteWriter(1024);
  private readonly keyValue = new ByteWriter();
  private readonly keyPart = new ByteWriter();
  private readonly at = new Span();

  constructor(
    private readonly table: string,
    private readonly columns: readonly Column[],
    keyNames: readonly string[],
  ) {
    const types = columns.map(({ typeOid }) => columnType(typeOid));
    const names = fieldNames(table, columns);
    this.encoders = types.map(({ encode }) => encode);
    this.isKey = columns.map(({ name }) => keyNames.includes(name));
    // Any other column may lose its NOT NULL, or be dropped, so it is nullable from the start.
    const fields = types.map(({ avro }, index): Field => {
      const name = names[index]!;
      return this.isKey[index] ? { name, type: avro } : { name, type: nullable(avro), default: null };
    });
    this.schema = Schema.of({ type: 'record', name: `evert.tables.${avroName(table)}`, fields });
    const keyIndexes = keyNames.map((name) => columns.findIndex((column) => column.name === name));
    this.key = keyIndexes.map((index) => ({ field: names[index]!, kind: keyKindOf(types[index]!.avro) }));
    this.keyColumns = keyIndexes.map((index) => ({
      index,
      write: keyWriter(types[index]!.avro, names[index]!, 'text'),
    }));
  }

  writeKey(cells: Cells, out: ByteWriter): Span {
    const { keyColumns } = this;
    if (keyColumns.length === 1) return this.writeKeyPart(cells, keyColumns[0]!, out);
    const texts = keyColumns.map((column) => this.writeKeyPart(cells, column, this.keyPart).text());
    return out.clear().utf8(JSON.stringify(texts));
  }

  /** The result is good until the next call. */
  encode(cells: Cells, schemaId: number, carry?: Carry): Span {
    const { encoders, isKey } = this;
    const { text, starts, ends } = cells;
    const out = startFrame(this.value, schemaId);
    let index = 0;
    try {
      for (; index < encoders.length; index++) {
        const start = starts[index]!;
        if (start === NULL_CELL) out.byte(0);
        else if (start === UNCHANGED_CELL) carry!(this.schema.type.fields[index]!, out);
        else encoders[index]!(text, start, ends[index]!, isKey[index] ? out : out.byte(2));
      }
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
      const problem = `a value of ${this.table}.${this.columns[index]!.name} does not fit in Avro: ${error.message}`;
      throw new EvertError('TABLE_UNSUPPORTED', problem, 'Correct the row, and give the connector a new name.');
    }
    return out;
  }

  private writeKeyPart(cells: Cells, { index, write }: (typeof this.keyColumns)[number], out: ByteWriter): Span {
    const value = this.keyValue.clear();
    this.encoders[index]!(cells.text, cells.starts[index]!, cells.ends[index]!, value);
    write(this.at.point(value.buffer, 0, value.end), out.clear());
    return out;
  }
}

function fieldNames(table: string, columns: readonly Column[]): string[] {
  const names = columns.map(({ name }) => avroName(name));
  const second = names.findIndex((name, index) => names.indexOf(name) < index);
  if (second < 0) return names;
  const first = columns[names.indexOf(names[second]!)]!;
  const problem = `columns "${first.name}" and "${columns[second]!.name}" of ${table} would both be field ${names[second]}`;
  throw new EvertError('TABLE_UNSUPPORTED', problem, 'Rename one of them.');
}

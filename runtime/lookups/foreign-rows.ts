// Takes the records of a table that another program writes into its store.

import { ByteWriter, Span } from '../../base/bytes.ts';
import type { RecordCursor } from '../../log/record-cursor.ts';
import { KeyReader, keySource } from '../../schema/keys/key-text.ts';
import { RecordLayout } from '../../schema/layout.ts';
import { projection } from '../../schema/projection.ts';
import { MALFORMED, Unreadable } from '../../schema/registry.ts';
import type { Schema } from '../../schema/schema.ts';
import { findField } from '../../schema/types.ts';
import { readValue, valueReader } from '../../schema/value-reader.ts';
import { PRESENT } from '../../sql/columns.ts';
import type { TableSource } from '../../store/table-source.ts';
import type { RowSink } from './by-columns.ts';
import { unreadableRow } from './unreadable-row.ts';

const NO_ROW = new Span();
/** No key in UTF-8 starts with this byte. */
const ALIAS_PREFIX = 0xff;

/** The key is read from the row. A tombstone has only the record's key, so that is stored as an alias of the row's. */
export function foreignRows(
  { registry, schema, key, foreign }: TableSource,
  taken: Schema,
): (records: RecordCursor, into: RowSink) => Promise<void> {
  const reader = valueReader(registry, schema, foreign);
  const layout = new RecordLayout(schema.type);
  const project = projection(schema, taken);
  const keyReader = new KeyReader(
    layout,
    key.map(({ field }) => keySource(findField(schema.type, field, ''))),
  );
  const fix = "Correct the table's schema, format, envelope or key in the config.";
  const whole = new ByteWriter();
  const row = new ByteWriter();
  const alias = new ByteWriter();
  const aliased = new ByteWriter();
  return async (record, into) => {
    while (record.next()) {
      let reading = record.value ? reader.read(record.value, whole.clear()) : 'deleted';
      if (reading === 'needs-schema') reading = await readValue(reader, record.value, whole.clear());
      if (reading === 'read' && !layout.locate(whole)) reading = MALFORMED;
      if (reading instanceof Unreadable) throw unreadableRow(record, reading.reason, fix);
      const rowKey = reading === 'read' ? keyReader.read(whole) : NO_ROW;
      if (!rowKey) throw unreadableRow(record, 'its key column is null', fix);
      if (record.key) {
        aliased.clear().span(into.newest(alias.clear().byte(ALIAS_PREFIX).span(record.key)).row);
        if (aliased.length > 0 && !aliased.equals(rowKey)) into.change(aliased, record.timeMs, NO_ROW);
        into.change(alias, record.timeMs, rowKey);
      }
      if (reading === 'read' && project(whole, row.clear().byte(PRESENT))) into.change(rowKey, record.timeMs, row);
    }
  };
}

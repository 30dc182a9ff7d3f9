// Takes a table's records into its store, as the very bytes that the join appends to an event.

import { ByteWriter, Span } from '../../base/bytes.ts';
import { EvertError } from '../../base/errors.ts';
import type { RecordCursor } from '../../log/record-cursor.ts';
import { bodyOf, schemaIdOf } from '../../schema/frame.ts';
import { KeyReader, keySource } from '../../schema/keys/key-text.ts';
import { RecordLayout } from '../../schema/layout.ts';
import { projection } from '../../schema/projection.ts';
import { BySchema, MALFORMED, Unreadable } from '../../schema/registry.ts';
import type { Schema } from '../../schema/schema.ts';
import { findField } from '../../schema/types.ts';
import { readValue, valueReader } from '../../schema/value-reader.ts';
import { PRESENT } from '../../sql/columns.ts';
import type { TableSource } from '../../store/table-source.ts';
import type { LookupPlan } from '../plan.ts';
import type { RowSink } from './by-columns.ts';
import { ByColumnsWriter } from './by-columns.ts';

export type RowLoader = (records: RecordCursor, into: RowSink) => Promise<void>;

export const ONLY_THE_CONNECTOR =
  "Only the connector may write to a table's topic. Capture the table under a new name.";
const NO_ROW = new Span();
/** No key in UTF-8 starts with this byte. */
const ALIAS_PREFIX = 0xff;

export function unreadableRow(record: RecordCursor, reason: string, fix: string): EvertError {
  return new EvertError('BAD_RECORD', `the row at ${record.place()} cannot be read: ${reason}`, fix);
}

function capturedRows({ registry }: TableSource, taken: Schema): RowLoader {
  const projections = new BySchema(registry, (writer) => projection(writer, taken));
  const fix = ONLY_THE_CONNECTOR;
  const row = new ByteWriter();
  const body = new Span();
  return async (record, into) => {
    for (let expected = 0; record.next(); expected--) {
      if (expected <= 0) expected = into.prefetch(record.hashKeysAhead());
      const { key, value } = record;
      if (!key) throw unreadableRow(record, 'it has no key', fix);
      if (value) {
        const schemaId = schemaIdOf(value);
        const project = projections.get(schemaId) ?? (await projections.load(schemaId));
        if (project instanceof Unreadable) throw unreadableRow(record, project.reason, fix);
        if (!project(bodyOf(value, body), row.clear().byte(PRESENT)))
          throw unreadableRow(record, MALFORMED.reason, fix);
      }
      into.change(key, record.timeMs, value ? row : NO_ROW);
    }
  };
}

/** The key is read from the row. A tombstone has only the record's key, so that is stored as an alias of the row's. */
function foreignRows({ registry, schema, key, foreign }: TableSource, taken: Schema): RowLoader {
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

/** Each row is taken whole first, since the columns of `by` need not be among those that the join keeps. */
function rowsByColumns(source: TableSource, { row: taken, matched }: LookupPlan): RowLoader {
  const { schema } = source;
  const loadWhole = capturedRows(source, schema);
  const layout = new RecordLayout(schema.type);
  const project = projection(schema, taken);
  const values = new KeyReader(
    layout,
    matched.map(({ field }) => keySource(findField(schema.type, field, ''))),
  );
  const row = new ByteWriter();
  const body = new Span();
  return (records, into) => {
    const index = new ByColumnsWriter(into, records);
    const change: RowSink['change'] = (key, timeMs, whole) => {
      const isPresent = whole.length > 0 && layout.locate(body.point(whole.buffer, whole.start + 1, whole.end));
      if (isPresent) project(body, row.clear().byte(PRESENT));
      index.change(key, timeMs, isPresent ? values.read(body) : null, row);
    };
    return loadWhole(records, { change, newest: (key) => into.newest(key), prefetch: (hashes) => hashes.length });
  };
}

export function rowLoader(source: TableSource, plan: LookupPlan): RowLoader {
  if (plan.lookup.by) return rowsByColumns(source, plan);
  return source.foreign ? foreignRows(source, plan.row) : capturedRows(source, plan.row);
}

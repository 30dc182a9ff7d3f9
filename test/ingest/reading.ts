import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { explain, hasCode } from '../../base/errors.ts';
import { loadConfig } from '../../config/load.ts';
import { encodeEntry, readEvents } from '../../ingest/read-events.ts';
import { RecordCursor } from '../../log/record-cursor.ts';
import { EventEncoder } from '../../runtime/event-encoder.ts';
import { range, scratchFolder } from '../support/basics.ts';

export const MILLIS = { type: 'long', logicalType: 'timestamp-millis' };
export const DATE = { type: 'int', logicalType: 'date' };
export const MONEY = { type: 'bytes', logicalType: 'decimal', precision: 12, scale: 2 };
export const EXTRA = { name: 'extra', type: { type: 'map', values: 'string' }, default: {} };

export const record = (fields, name = 'Event') => ({ type: 'record', name, fields });

/** Loads a stream that stores JSON in one partition. The schema is its list of fields, or the text of its file. */
export function streamOf(schema, keys = {}) {
  const folder = scratchFolder();
  const events = { schema: 'event.avsc', format: 'json', partitions: 1, ...keys };
  writeFileSync(join(folder, 'event.avsc'), typeof schema === 'string' ? schema : JSON.stringify(record(schema)));
  writeFileSync(join(folder, 'evert.yaml'), JSON.stringify({ streams: { events } }));
  return loadConfig(join(folder, 'evert.yaml'), {}).sources.get('events');
}

export function eventsIn({ builder }) {
  const events = [];
  for (const { topic, partition, bytes } of builder.take()) {
    const cursor = new RecordCursor({ topic, partition, offset: 0, batches: [bytes] });
    while (cursor.next()) events.push(JSON.parse(cursor.value.text()));
  }
  return events;
}

/** Gives the events that the input stores, or the text of its first error. */
export async function stored(stream, format, input, chunkBytes = 65_536) {
  const bytes = Buffer.from(input);
  const chunks = range(Math.ceil(bytes.length / chunkBytes)).map((n) =>
    bytes.subarray(n * chunkBytes, (n + 1) * chunkBytes),
  );
  const encoder = new EventEncoder(stream, 1);
  try {
    for await (const entries of readEvents(Readable.from(chunks), format, stream))
      for (const entry of entries) encodeEntry(encoder, entry, 'file:');
  } catch (error) {
    if (!hasCode(error, 'BAD_INPUT')) throw error;
    return explain(error).replace(/\s+/g, ' ');
  }
  return eventsIn(encoder);
}

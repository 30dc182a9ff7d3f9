// The entries of streams, and of tables that this deployment does not capture.

import { timeReader } from '../schema/event-stamp.ts';
import { keySource } from '../schema/keys/key-text.ts';
import { type FieldPath, findField } from '../schema/types.ts';
import type { ConfigDraft } from './config.ts';
import type { SectionEntry } from './entries.ts';
import { readSchema } from './named-files.ts';
import type { Place } from './place.ts';

export function addStream(config: ConfigDraft, name: string, entry: SectionEntry<'streams'>, place: Place): void {
  const schema = readSchema(entry.schema, place.at('schema'));
  const field = (key: string, path: string, assertUsable: (found: FieldPath) => unknown): FieldPath =>
    place.at(key).check(() => {
      const found = findField(schema.type, path, name);
      assertUsable(found);
      return found;
    });
  config.sources.add({
    kind: 'stream',
    name,
    place,
    topic: entry.topic ?? config.names.topic(name),
    external: entry.external,
    partitions: entry.partitions,
    retentionMs: entry.retention,
    maxSkewMs: entry.maxSkew,
    idleMs: entry.idle,
    schema,
    format: entry.format,
    topicSettings: entry.topicSettings,
    key: entry.key?.map((path) => field('key', path, keySource)),
    id: entry.id === undefined ? undefined : field('id', entry.id, keySource),
    time: entry.time === undefined ? undefined : field('time', entry.time, timeReader),
  });
}

export function addSharedTable(config: ConfigDraft, name: string, entry: SectionEntry<'tables'>, place: Place): void {
  const { topic = config.names.topic(name), external, format, envelope, key } = entry;
  const schema = entry.schema === undefined ? undefined : readSchema(entry.schema, place.at('schema'));
  if (!external && (schema || key || envelope || format !== 'avro')) {
    throw place.error(
      'the log describes a table that Evert captures',
      'For a topic that another program writes, add external: true.',
    );
  }
  config.sources.add({ kind: 'table', origin: 'shared', name, place, topic, external, format, envelope, schema, key });
}

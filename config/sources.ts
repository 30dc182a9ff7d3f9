// The entries of streams, and of tables that this deployment does not capture.

import { hasCode } from '../base/errors.ts';
import { timeReader } from '../schema/event-stamp.ts';
import { keySource } from '../schema/keys/key-text.ts';
import { type FieldPath, findField, type RecordType } from '../schema/types.ts';
import { gatheringField, type UnknownFields } from '../schema/unknown-fields.ts';
import { zoneNamed } from '../sql/time-zones.ts';
import type { ConfigDraft, Locale } from './config.ts';
import type { SectionEntry } from './entries.ts';
import { readSchema } from './named-files.ts';
import type { Place } from './place.ts';

type StreamEntry = SectionEntry<'streams'>;

function checkLocale(locale: Locale, place: Place): Locale {
  try {
    return { ...locale, timeZone: locale.timeZone && zoneNamed(locale.timeZone) };
  } catch (error) {
    throw hasCode(error, 'BAD_USAGE') ? place.at('timeZone').error(error.message, error.fix) : error;
  }
}

function checkUnknownFields(
  { action, into }: NonNullable<StreamEntry['unknownFields']>,
  record: RecordType,
  stream: string,
  place: Place,
): UnknownFields {
  const fix = 'Write reject, ignore or { into: FIELD }, where FIELD is a map of strings in the schema.';
  if (action !== 'gather') {
    if (into !== undefined) throw place.error(`"into" does not go with ${action}`, fix);
    return { kind: action };
  }
  if (into === undefined) throw place.error('there is no field to gather unknown fields into', fix);
  return { kind: 'gather', into: place.at('into').check(() => gatheringField(record, into, stream)) };
}

export function addStream(config: ConfigDraft, name: string, entry: StreamEntry, place: Place): void {
  const { locale, unknownFields } = entry;
  if (entry.external && (locale || (unknownFields && unknownFields.action !== 'ignore'))) {
    const key = locale ? 'locale' : 'unknownFields';
    const fix =
      'Leave it out. Evert ignores the unknown fields of an external stream, and reads its times as ISO 8601.';
    throw place.at(key).error(`${key} applies to events that are sent through Evert, and ${name} is external`, fix);
  }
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
    locale: locale && checkLocale(locale, place.at('locale')),
    unknownFields: unknownFields && checkUnknownFields(unknownFields, schema.type, name, place.at('unknownFields')),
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

// The entries of indexes and of their back ends.

import { resolve } from 'node:path';
import { matchName, suggest } from '../base/nearest.ts';
import { FOREVER_MS } from '../base/time.ts';
import { parseExpression } from '../sql/parse.ts';
import type { ConfigDraft, FieldConfig, IndexConfig } from './config.ts';
import type { Parts } from './file-format.ts';
import { holdsRows } from './graph.ts';
import { readPems } from './named-files.ts';
import type { Place } from './place.ts';

export const BUILT_IN_BACKEND = 'sqlite';
const SHARDS_KEPT_MAX = 1000;

export function addBackend(config: ConfigDraft, name: string, entry: Parts['backends'][string], place: Place): void {
  const { opensearch, elasticsearch, module, options, auth, apiKey, tls } = entry;
  if (name.toLowerCase() === BUILT_IN_BACKEND)
    throw place.error(`"${name}" is the built-in back end`, 'Rename this one.');
  if ([opensearch, elasticsearch, module].filter(Boolean).length !== 1)
    throw place.error('the kind of the back end is not clear', 'Give one of opensearch, elasticsearch and module.');
  const stray = Object.entries(module ? { auth, apiKey, tls } : { options, apiKey: auth && apiKey }).find(
    ([, value]) => value,
  );
  if (stray) throw place.at(stray[0]).error(`${stray[0]} would have no effect here`, 'Remove it.');
  const declared = { kind: 'backend', name, place } as const;
  config.backends.add(
    module
      ? { ...declared, module: resolve(place.file.directory, module), options: options ?? {} }
      : { ...declared, url: (opensearch ?? elasticsearch)!, auth, apiKey, tls: tls && readPems(tls, place.at('tls')) },
  );
}

export function addIndex(config: ConfigDraft, name: string, entry: Parts['indexes'][string], place: Place): void {
  const { where, settings, backend: spelled = BUILT_IN_BACKEND } = entry;
  const valid = [BUILT_IN_BACKEND, ...config.backends.names()];
  const backend = matchName(spelled, valid);
  if (!backend) throw place.at('backend').error(`there is no back end "${spelled}"`, suggest(spelled, valid));
  const isBuiltIn = backend === BUILT_IN_BACKEND;
  const refuseOnSqlite = (key: string, at: Place): Error =>
    at.at(key).error(`SQLite takes no ${key}`, 'Remove it, or give the index a backend.');
  if (isBuiltIn && settings) throw refuseOnSqlite('settings', place);
  const fields = Object.entries(entry.fields).map(([path, { type, ...options }]): FieldConfig => {
    const at = place.at('fields', path);
    const [option] = Object.entries(options).find(([, value]) => value !== undefined) ?? [];
    if (option && type !== 'text')
      throw at
        .at(option)
        .error(`${option} is for text fields`, 'Remove it. To search a keyword, write { type: text, facet: true }.');
    if (isBuiltIn && options.analyzer) throw refuseOnSqlite('analyzer', at);
    return { path, type, ...options };
  });
  const from = config.sources.get(entry.from, place.at('from'));
  const isOwn = !isBuiltIn && 'module' in config.backends.get(backend);
  if (entry.timeSeries && isOwn)
    throw place
      .at('timeSeries')
      .error(`back end ${backend} cannot hold a time series`, 'Remove it, or use SQLite or OpenSearch.');
  config.indexes.add({
    kind: 'index',
    name,
    place,
    from,
    fields,
    where: where === undefined ? undefined : place.at('where').check(() => parseExpression(where)),
    backend: isBuiltIn ? undefined : backend,
    settings,
    timeSeries: entry.timeSeries && timeSeriesOf(entry.timeSeries, { from, fields }, place.at('timeSeries')),
  });
}

function timeSeriesOf(
  { time: spelled, shard: shardMs, retention: retentionMs }: NonNullable<Parts['indexes'][string]['timeSeries']>,
  { from, fields }: Pick<IndexConfig, 'from' | 'fields'>,
  place: Place,
): IndexConfig['timeSeries'] {
  if (holdsRows(from))
    throw place.error(
      `${from.name} holds rows that change, and a time series holds events`,
      'Remove it, or index a stream.',
    );
  const times = fields.filter(({ type }) => type === 'time').map(({ path }) => path);
  const time = matchName(spelled, times);
  if (!time) throw place.at('time').error(`the index has no time field "${spelled}"`, suggest(spelled, times));
  if (retentionMs !== FOREVER_MS && retentionMs > SHARDS_KEPT_MAX * shardMs)
    throw place
      .at('retention')
      .error(`the retention is longer than ${SHARDS_KEPT_MAX} shards`, 'Make the shard longer.');
  return { time, shardMs, retentionMs };
}

// Decides, as a connector starts, whether a table goes on from its stored state or needs a snapshot.
import { isDeepStrictEqual } from 'node:util';
import type { KeyPart } from '../../coordination/cuts.ts';
import { beyondEnd, positionsOf } from '../../log/offsets.ts';
import { type Registry, requireSchema } from '../../schema/registry.ts';
import { formatType } from '../../schema/types.ts';
import type { CaptureCut, CapturedTable } from '../capture-cut.ts';
import type { Catalog } from '../catalog/catalog.ts';
import { type CatalogFacts, isSameTable, shapeOf } from '../catalog/shape.ts';
import type { SourceTable } from '../catalog/source-table.ts';
import { withHistory, withUnknownSpan } from './cut-transitions.ts';
import { registerSchemas } from './table-schemas.ts';

interface Dependencies {
  readonly catalog: Catalog;
  readonly registry: Registry;
  readonly logger: (message: string) => void;
}

/** A table as Postgres and the log have it at present. */
interface FoundTable {
  readonly source: SourceTable;
  readonly facts: CatalogFacts;
  readonly ends: readonly number[];
}

/** `last` is the cut that was loaded. Its LSN is null if the connector had no slot, and so may have missed changes. */
export async function startingTableCut(
  { catalog, registry, logger }: Dependencies,
  last: CaptureCut,
  { source, facts, ends }: FoundTable,
): Promise<CapturedTable> {
  const { topic, historyMs } = source.config;
  const { key, schema } = source.encoder;
  const stored = last.tables[topic];
  const known = stored && withHistory(stored, historyMs);
  if (known && last.lsn && isSameTable(known.shape, facts) && haveSameFields(known.key, key)) {
    const beyond = positionsOf(topic, known.offsets).find(({ partition, offset }) => offset > ends[partition]!);
    if (beyond) throw beyondEnd(beyond, ends[beyond.partition]!);
    // A migration lies somewhere in the slot's backlog. So the unknown span starts at the last cut, and the new shape
    // is adopted only when the stream has reached the present.
    const drift = await catalog.findDrift(registry, known.shape, facts, source);
    if (drift) return withUnknownSpan(known, drift.unknown, last.timeMs);
    return known.shape.fingerprint === facts.fingerprint ? withPresentTypes(registry, known, source) : known;
  }
  if (known) logger(`${source.sqlName} is copied again`);
  const ids = await registerSchemas(registry, source.config, schema);
  const fromLsn = await catalog.currentLsn();
  const { isLoaded = false, unknown = [] } = known ?? {};
  const shape = shapeOf(facts, ids.schemaId);
  const table = { ...ids, key, historyMs, offsets: ends, isLoaded, unknown, shape, fromLsn };
  return withUnknownSpan(table, 'rows', known ? last.timeMs : 0);
}

/** The stored schema of an unaltered table may say less about its types, as those of the first release do. */
async function withPresentTypes(registry: Registry, table: CapturedTable, source: SourceTable): Promise<CapturedTable> {
  const { config, encoder } = source;
  const stored = await requireSchema(registry, table.schemaId, config.topic);
  if (formatType(stored.type) !== formatType(encoder.schema.type) || stored.text === encoder.schema.text) return table;
  const ids = await registerSchemas(registry, config, encoder.schema);
  return { ...table, ...ids, shape: { ...table.shape, schemaId: ids.schemaId } };
}

function haveSameFields(a: readonly KeyPart[], b: readonly KeyPart[]): boolean {
  const fieldsOf = (key: readonly KeyPart[]): string[] => key.map(({ field }) => field);
  return isDeepStrictEqual(fieldsOf(a), fieldsOf(b));
}

// What the log knows of a table: who fills it, and what its rows are.
import type { AnyTable, SharedTable } from '../config/config.ts';
import type { PartContext } from '../coordination/context.ts';
import type { ConnectorCut, KeyPart, TableCut } from '../coordination/cuts.ts';
import type { PartName } from '../coordination/progress.ts';
import { TableLedger } from '../coordination/table-ledger.ts';
import { keyKindOf } from '../schema/keys/key-text.ts';
import { type Registry, requireSchema, subjectOf } from '../schema/registry.ts';
import type { Schema } from '../schema/schema.ts';
import { findField } from '../schema/types.ts';
import { debeziumRow, type Encoding } from '../schema/value-reader.ts';

export interface TableShape {
  readonly schema: Schema;
  readonly key: readonly KeyPart[];
  readonly partitions: number;
  /** Only for a topic that no connector of Evert's writes. It has no cuts, and its keys may be in any form. */
  readonly foreign?: Encoding;
}

export interface TableSource extends TableShape {
  readonly registry: Registry;
  readonly connector?: PartName;
  readonly captureId?: string;
  readonly cut?: TableCut;
}

/** The connector, or the join of tables, that writes the table's topic. */
export async function writerOf(context: PartContext, table: AnyTable): Promise<PartName | undefined> {
  if (table.join) return table.join;
  if (table.connector !== undefined) return { kind: 'connector', name: table.connector };
  return (await new TableLedger(context, table.topic).read()).writer;
}

/** Undefined while the table is not in the log. */
export async function findTable(
  context: PartContext,
  own: Registry,
  table: AnyTable,
): Promise<TableSource | undefined> {
  const connector = await writerOf(context, table);
  if (!connector) return table.connector === undefined && table.external ? findForeign(context, own, table) : undefined;
  const { captureId, tables } = (await context.feed<ConnectorCut>(connector).refresh(context.log))?.cut ?? {};
  const cut = tables?.[table.topic];
  if (!cut) return undefined;
  const registry = own.of(connector.namespace);
  const schema = await requireSchema(registry, cut.schemaId, table.topic);
  return { schema, key: cut.key, partitions: cut.offsets.length, registry, connector, captureId, cut };
}

async function findForeign(
  context: PartContext,
  registry: Registry,
  table: SharedTable,
): Promise<TableSource | undefined> {
  const { topic, place, format } = table;
  const ranges = await context.log.ranges(topic);
  if (!ranges) throw place.error(`topic ${topic} does not exist`, 'Correct topic, or start what writes it.');
  const registered = format === 'avro' ? await registry.latest(subjectOf(topic)) : undefined;
  const row = registered && debeziumRow(registered.type);
  const schema = table.schema ?? row ?? registered;
  if (!schema)
    throw place.error(`the schema of ${table.name} is not known`, 'Give it a schema: the Avro schema of one row.');
  const columns = table.key ?? (await registry.latest(`${topic}-key`))?.type.fields.map(({ name }) => name);
  if (!columns)
    throw place.error(`the key of ${table.name} is not known`, 'Give it a key: the columns that identify a row.');
  const key = columns.map((column): KeyPart => {
    const { names, type } = place.at('key').check(() => findField(schema.type, column, table.name));
    return { field: names.join('.'), kind: keyKindOf(type) };
  });
  const envelope = table.envelope ?? (row && 'debezium');
  return { schema, key, partitions: ranges.length, registry, foreign: { format, envelope } };
}

/** The times of other tables' records do not say when their rows held. */
export function hasHistory({ connector }: TableSource): boolean {
  return connector?.kind === 'connector';
}

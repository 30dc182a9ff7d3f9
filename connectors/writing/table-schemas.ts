import { EvertError, hasCode } from '../../base/errors.ts';
import type { TableConfig } from '../../config/config.ts';
import type { TableCut } from '../../coordination/cuts.ts';
import { type Registry, subjectOf } from '../../schema/registry.ts';
import type { Schema } from '../../schema/schema.ts';
import { changesSchema } from './change-event.ts';

export type SchemaIds = Pick<TableCut, 'schemaId' | 'changesSchemaId'>;

/** Throws if the table's topic cannot take rows of this schema. */
export async function assertCompatible(
  registry: Registry,
  table: TableConfig,
  row: Schema,
  advice = (): string => 'Run `evert check`, which says how to give the table a new topic.',
): Promise<void> {
  await registry.assertFits(subjectOf(table.topic), row).catch((error: unknown) => {
    if (!hasCode(error, 'REGISTRY_REFUSED') || error.cause) throw error;
    throw new EvertError(
      'TABLE_INCOMPATIBLE',
      `${table.place}: the columns of ${table.from} no longer fit its topic: ${error.message}`,
      advice(),
    );
  });
}

export async function registerSchemas(registry: Registry, table: TableConfig, row: Schema): Promise<SchemaIds> {
  const { topic, changes } = table;
  const schemaId = await registry.register(subjectOf(topic), row).catch(async (error: unknown) => {
    await assertCompatible(registry, table, row);
    throw error;
  });
  return {
    schemaId,
    changesSchemaId: changes && (await registry.register(subjectOf(changes.topic), changesSchema(changes.name, row))),
  };
}

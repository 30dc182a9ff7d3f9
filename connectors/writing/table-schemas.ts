import { EvertError, hasCode } from '../../base/errors.ts';
import type { TableConfig } from '../../config/config.ts';
import type { TableCut } from '../../coordination/cuts.ts';
import { type Registry, subjectOf } from '../../schema/registry.ts';
import type { Schema } from '../../schema/schema.ts';
import { changesSchema } from './change-event.ts';

export type SchemaIds = Pick<TableCut, 'schemaId' | 'changesSchemaId'>;

/** Throws an error that lists the user's choices, if the table's topic cannot take rows of this schema. */
export async function assertCompatible(registry: Registry, table: TableConfig, row: Schema): Promise<void> {
  await registry.assertFits(subjectOf(table.topic), row).catch((error: unknown) => {
    if (!hasCode(error, 'REGISTRY_REFUSED') || error.cause) throw error;
    throw new EvertError(
      'TABLE_INCOMPATIBLE',
      `${table.place}: the columns of ${table.from} no longer fit its topic: ${error.message}`,
      `Choose one: leave the column out with exclude; give the table a new topic, into which it is copied; or change the column back, and run \`evert connector recover ${table.connector}\`.`,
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

// Words what a migration has done to a reader, and what puts it right.

import { EvertError } from '../base/errors.ts';
import { columnOf, type LostField } from '../schema/lost-fields.ts';
import { avroName } from '../schema/types.ts';
import type { Config, IndexConfig, SourceConfig, StageConfig } from './config.ts';
import { sourcesRead, stagesOf, stageWriting, tablesBehind } from './graph.ts';

function dependsOn(source: SourceConfig, stage: StageConfig): boolean {
  const writer = stageWriting(source);
  return writer !== undefined && (writer === stage || sourcesRead(writer).some((read) => dependsOn(read, stage)));
}

function keyOf({ place }: StageConfig | IndexConfig): string {
  return `\`${place.path.join('.')}\``;
}

/** Lists the stage, and every stage and index that its output reaches. */
function downstreamOf(config: Config, stage: StageConfig): { stages: StageConfig[]; indexes: IndexConfig[] } {
  return {
    stages: stagesOf(config).filter((other) => dependsOn(other, stage)),
    indexes: config.indexes.usable().filter(({ from }) => dependsOn(from, stage)),
  };
}

/** Says in whole sentences how to build a stage again, with all that lies downstream. */
export function rebuildAdvice(config: Config, stage: StageConfig): string {
  const { stages, indexes } = downstreamOf(config, stage);
  const edits = stages.map((one) => `Under ${keyOf(one)}, set \`version: ${one.version + 1}\`.`);
  const connectors = stages
    .flatMap(tablesBehind)
    .flatMap((table) => (table.origin === 'captured' ? table.connector : []));
  const parts = [...new Set(connectors), ...stages.map(({ name }) => name)];
  const commands = [
    // Otherwise an index could be cut over while the new version has written only part of its output.
    `evert run ${parts.join(' ')} --until-caught-up`,
    ...indexes.flatMap(({ name }) => [`evert index rebuild ${name}`, `evert index cutover ${name}`]),
  ];
  return `${edits.join(' ')} Restart \`evert run\`. Then run ${commands.map((command) => `\`${command}\``).join(', ')}.`;
}

/** Says which parts must stop naming the lost columns. Steps name theirs in code. */
export function removalAdvice(config: Config, reader: StageConfig | IndexConfig, losses: readonly Loss[]): string {
  const parts = reader.kind === 'index' ? [reader] : Object.values(downstreamOf(config, reader)).flat();
  const names = (part: StageConfig | IndexConfig, column: string): boolean => {
    const entry = JSON.stringify(part.place.file.document.getIn(part.place.path)) ?? '';
    return (
      part === reader ||
      entry
        .toLowerCase()
        .split(/[^\p{L}\p{N}_]+/u)
        .includes(column.toLowerCase())
    );
  };
  const fields = [...new Set(losses.map(({ field }) => field.name))];
  return parts
    .flatMap((part) =>
      fields.filter((field) => names(part, field)).map((field) => `Take \`${field}\` out of ${keyOf(part)}.`),
    )
    .join(' ');
}

/** Continues a sentence with how to put a generation to the config in the place of this one. */
export function replaceAdvice(index: string, generation: number): string {
  return `run \`evert index rebuild ${index}\`, \`evert index cutover ${index}\`, \`evert index drop ${index} --generation ${generation}\``;
}

export interface Loss extends LostField {
  /** The name of the table that had the column. */
  readonly table: string;
  /** Whether another deployment captures that table. */
  readonly isShared: boolean;
}

/** The table's other renames are repeated, since the new setting replaces them. */
function renameAdvice(losses: readonly Loss[]): string {
  const { table, isShared, present } = losses[0]!;
  const fieldByColumn = new Map<string, string>();
  for (const { name, column } of present.fields)
    if (column && avroName(column) !== name) fieldByColumn.set(column, name);
  for (const { field, successor } of losses) fieldByColumn.set(columnOf(successor!), field.name);
  const quoted = (name: string): string => (/^[a-z_]\w*$/i.test(name) ? name : JSON.stringify(name));
  const pairs = Array.from(fieldByColumn, ([column, field]) => `${quoted(column)}: ${field}`);
  const where = isShared ? ' in the deployment that captures it' : '';
  return `Under \`tables.${table}\`${where}, set \`rename: { ${pairs.join(', ')} }\`, and restart \`evert run\`.`;
}

/** `withoutIt` is the fix for a column that is gone for good. */
export function fieldLost(reader: string, losses: readonly Loss[], withoutIt: string): EvertError {
  const causes = losses.map(({ table, field, successor }) => {
    const cause = `${table} has lost the column ${columnOf(field)}`;
    return successor ? `${cause}, which seems to be renamed to ${columnOf(successor)}` : cause;
  });
  const message = `${reader} keeps what it has and takes no changes, since ${[...new Set(causes)].join(', and ')}`;
  if (losses.some(({ successor }) => !successor)) return new EvertError('FIELD_LOST', message, withoutIt);
  const tables = [...new Set(losses.map(({ table }) => table))];
  const fixes = tables.map((table) => renameAdvice(losses.filter((loss) => loss.table === table)));
  return new EvertError('FIELD_LOST', message, fixes.join(' '));
}

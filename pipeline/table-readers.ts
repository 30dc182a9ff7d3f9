// What a connector needs to know of the parts that read its tables, to spare them and to name them in its advice.

import type { Config, SourceConfig, TableConfig } from '../config/config.ts';
import { stagesOf, tablesBehind } from '../config/graph.ts';
import type { TableReaders } from '../connectors/writing/table-check.ts';
import { versionedName } from '../coordination/progress.ts';
import { TableLedger } from '../coordination/table-ledger.ts';
import { isInUse } from './broken-readers.ts';
import type { Deployment } from './deployment.ts';

export function tableReaders({ config, context }: Deployment): TableReaders {
  return {
    async using(table, field) {
      const names: string[] = [];
      for (const { part, columns } of (await new TableLedger(context, table.topic).read()).readers) {
        if (Object.hasOwn(columns!, field) && (await isInUse(context, part))) names.push(versionedName(part));
      }
      // No ledger says which fields the readers of a stream of changes use, so they are taken to use them all.
      const isChanges = ({ topic }: SourceConfig): boolean => topic === table.changes?.topic;
      const stages = stagesOf(config).filter(({ input }) => isChanges(input));
      const indexes = config.indexes.usable().filter(({ from }) => isChanges(from));
      return [...names, ...[...stages, ...indexes].map(({ name }) => name)];
    },
    moveAdvice: (table) => moveAdvice(config, table),
  };
}

function nextTopic(topic: string): string {
  const [, stem = topic, number = '1'] = /^(.*)\.v(\d+)$/.exec(topic) ?? [];
  return `${stem}.v${Number(number) + 1}`;
}

function moveAdvice(config: Config, { name, topic, changes }: TableConfig): string {
  const readsTable = (source: SourceConfig): boolean => tablesBehind(source).some((table) => table.topic === topic);
  const newChanges = changes ? ` and \`changes: { name: ${changes.name}, topic: ${nextTopic(changes.topic)} }\`` : '';
  const versions = stagesOf(config)
    .filter(readsTable)
    .map((stage) => `Under \`${stage.place.path.join('.')}\`, set \`version: ${(stage.part.version ?? 1) + 1}\`.`);
  const rebuilds = config.indexes
    .usable()
    .filter(({ from }) => readsTable(from))
    .map((index) => `Run \`evert index rebuild ${index.name}\` and \`evert index cutover ${index.name}\`.`);
  const move = `Under \`tables.${name}\`, set \`topic: ${nextTopic(topic)}\`${newChanges}.`;
  return [move, ...versions, 'Restart `evert run`.', ...rebuilds].join(' ');
}

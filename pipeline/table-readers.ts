// What a connector needs to know of the parts that read its tables, to spare them and to name them in its advice.

import { moveAdvice } from '../config/migration-advice.ts';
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
      return names;
    },
    moveAdvice: (table) => moveAdvice(config, table),
  };
}

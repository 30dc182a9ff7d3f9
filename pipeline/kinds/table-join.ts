import type { TableJoinConfig } from '../../config/config.ts';
import { partitionsOf } from '../../config/graph.ts';
import { tableJoinEngine } from '../../joins/table-table/table-engine.ts';
import { planTableJoin, type TablePlan, tablesRead } from '../../joins/table-table/table-plan.ts';
import { mailTopic } from '../../runtime/topics.ts';
import type { Shapes } from '../shapes.ts';
import { outlineJoin } from './outlines.ts';
import { changelogTopic, stageKind, trimmedTopic } from './stage.ts';
export async function planOfTableJoin(join: TableJoinConfig, shapes: Shapes): Promise<TablePlan | undefined> {
  const shapeOf = await shapes.allTables(tablesRead(join));
  return shapeOf && planTableJoin(shapes.names, join, shapeOf, (await shapes.source.findVersion(join))?.frozen);
}

export const tableJoinKind = stageKind<TableJoinConfig>({
  plan: planOfTableJoin,
  engine: tableJoinEngine,
  lookupPolicy: () => undefined,
  outline: async (join, shapes) => outlineJoin(shapes.names, join, await planOfTableJoin(join, shapes)),

  async internalTopics(join, shapes) {
    const { names } = shapes;
    const tasks = (await planOfTableJoin(join, shapes))?.tasks ?? Math.max(...tablesRead(join).map(partitionsOf));
    return [
      changelogTopic(names, join, tasks),
      trimmedTopic({ topic: mailTopic(names, join.part), partitions: tasks }),
    ];
  },
});

import type { StreamJoinConfig } from '../../config/config.ts';
import { type JoinPlan, planJoin } from '../../joins/plan.ts';
import { guessRoute } from '../../joins/route.ts';
import { streamJoinEngine } from '../../joins/stream-table/stream-engine.ts';
import type { Shapes } from '../shapes.ts';
import { outlineJoin } from './outlines.ts';
import { stageKind, trimmedTopic } from './stage.ts';

async function plan(join: StreamJoinConfig, shapes: Shapes): Promise<JoinPlan | undefined> {
  const schemas = await shapes.inputsOf(join);
  return schemas && planJoin(shapes.names, join, schemas);
}

export const streamJoinKind = stageKind<StreamJoinConfig>({
  plan,
  engine: streamJoinEngine,
  outline: async (join, shapes) => outlineJoin(shapes.names, join, await plan(join, shapes)),
  lookupPolicy: ({ beyondHistory, maxWaitMs }) => ({ beyondHistory, maxWaitMs }),

  async internalTopics(join, shapes) {
    const lookups = (await plan(join, shapes))?.lookups ?? guessRoute(shapes.names, join);
    return lookups.flatMap(({ repartition }) => (repartition ? trimmedTopic(repartition) : []));
  },
});

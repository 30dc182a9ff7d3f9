// What the descriptions of all kinds of stage have in common.

import type { StageConfig } from '../../config/config.ts';
import { demandsOn } from '../../config/demands.ts';
import { holdsEvents, lookupsOf } from '../../config/graph.ts';
import { tableTopic } from '../../config/topics.ts';
import type { StageCut } from '../../coordination/cuts.ts';
import type { Names } from '../../coordination/names.ts';
import { PROGRESS_SETTINGS, progressTopic } from '../../coordination/progress.ts';
import { tableLedgerTopic } from '../../coordination/table-ledger.ts';
import { keptTopic } from '../../log/log.ts';
import { lagOf } from '../../log/offsets.ts';
import type { Engine, WorkerContext } from '../../runtime/engine.ts';
import type { OperatorConfig } from '../../runtime/operators/operator-plan.ts';
import { groupRepartition } from '../../runtime/operators/operator-plan.ts';
import { assertContinues } from '../../runtime/plan.ts';
import { runStage } from '../../runtime/run-stage.ts';
import { deadLetterTopic, groupName, retryPart, retryTopic, stateTopic } from '../../runtime/topics.ts';
import { subjectOf } from '../../schema/registry.ts';
import type { Deployment } from '../deployment.ts';
import type { PartStatus } from '../part-status.ts';
import { readProgress, watermarkText } from '../part-status.ts';
import type { Shapes } from '../shapes.ts';
import { hasCaughtUp } from '../stage-wait.ts';
import { checkTopic } from './check-topic.ts';
import type { Checking, OwnTopic, PartResources, StageKind } from './part-kind.ts';
import { leaseResources, UNCHECKED } from './part-kind.ts';

/** What is particular to one kind of stage. */
export interface StageTraits<Stage> extends Pick<StageKind<Stage>, 'plan' | 'outline'> {
  engine(worker: WorkerContext, stage: Stage): Engine;
  /** The topics through which its tasks reach one another, and its changelog. */
  internalTopics(stage: Stage, shapes: Shapes): Promise<OwnTopic[]>;
  /** Checks more than the topic and the plan, which are checked for every stage. */
  check?(stage: Stage, checking: Checking): Promise<void>;
  /** Warns of what matters only before the stage has written anything. */
  firstRunWarning?(stage: Stage, deployment: Deployment): Promise<string | undefined>;
  /** How long it may go on without the parts that it waits for. */
  patienceMs?(stage: Stage): number;
}

export function trimmedTopic({ topic, partitions }: { topic: string; partitions: number }): OwnTopic {
  return { name: topic, settings: keptTopic(partitions), isTrimmed: true };
}

export function changelogTopic(names: Names, stage: StageConfig, partitions: number): OwnTopic {
  return { name: stateTopic(names, stage.part), settings: tableTopic({ partitions }) };
}

/** An operator that groups its events has state, and a topic that takes each event to its group. */
export async function operatorTopics(stage: OperatorConfig, { names }: Shapes): Promise<OwnTopic[]> {
  const repartition = groupRepartition(names, stage);
  return repartition ? [changelogTopic(names, stage, stage.partitions), trimmedTopic(repartition)] : [];
}

function resourcesOf(stage: StageConfig, names: Names, internal: readonly OwnTopic[]): PartResources {
  const group = groupName(names, stage.part);
  // Only events can be sent through again. A row is joined again when it is corrected.
  const hasRetries = holdsEvents(stage.input);
  const retries = leaseResources(names, ...(hasRetries ? [retryPart(stage.part)] : []));
  const ledgers = stage.output === 'rows' ? [tableLedgerTopic(stage.topic)] : [];
  return {
    topics: [
      { name: progressTopic(names, stage.part), settings: PROGRESS_SETTINGS },
      ...retries.topics,
      ...[deadLetterTopic(names, stage.part), ...ledgers].map((name) => ({ name, settings: keptTopic() })),
      ...internal,
      ...(hasRetries ? [trimmedTopic({ topic: retryTopic(names, stage.part), partitions: 1 })] : []),
    ],
    transactionalIds: [`${group}.w*`, ...retries.transactionalIds],
    groups: [group],
  };
}

async function statusOf(stage: StageConfig, deployment: Deployment): Promise<PartStatus> {
  const { basics, cut } = await readProgress<StageCut>(deployment, stage);
  let lag = 0;
  for (const [topic, offsets] of Object.entries(cut?.inputs ?? { [stage.input.topic]: [] })) {
    lag += await lagOf(deployment.log, topic, offsets);
  }
  return { ...basics, lag, watermark: watermarkText(cut?.watermarkMs), counts: cut?.counts };
}

export function stageKind<Stage extends StageConfig>(traits: StageTraits<Stage>): StageKind<Stage> {
  return {
    plan: traits.plan,
    outline: traits.outline,
    inputs: (stage) => ({ records: stage.input, lookups: lookupsOf(stage).map(({ table }) => table) }),
    resources: async (stage, shapes) => resourcesOf(stage, shapes.names, await traits.internalTopics(stage, shapes)),
    status: statusOf,

    async check(stage, checking) {
      const { deployment, shapes, warnings } = checking;
      const line = await checkTopic(stage, checking);
      await traits.check?.(stage, checking);
      const plan = await shapes.plan(stage);
      if (!plan) return UNCHECKED;
      const cut = (await deployment.context.feed<StageCut>(stage.part).refresh(deployment.log))?.cut;
      assertContinues(plan, cut);
      const warning = cut ? undefined : await traits.firstRunWarning?.(stage, deployment);
      if (warning) warnings.push(warning);
      await deployment.registry.assertFits(subjectOf(stage.topic), plan.output);
      return line;
    },

    async run(stage, { deployment, stop }) {
      const { context, registry, config } = deployment;
      if (stage.input.kind === 'stream') await deployment.ensureStream(stage.input);
      const demands = demandsOn(config, stage);
      return runStage(
        context,
        stage,
        (directory) => traits.engine({ context, registry, demands, directory }, stage),
        stop,
      );
    },

    async catchUp(stage, catchUp) {
      await catchUp.until(stage, hasCaughtUp(catchUp.deployment, stage), traits.patienceMs?.(stage));
    },
  };
}

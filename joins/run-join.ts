import { EvertError } from '../base/errors.ts';
import { FOREVER_MS, pause } from '../base/time.ts';
import type { JoinConfig, LookupConfig } from '../config/config.ts';
import { Claim } from '../log/claim.ts';
import type { JoinCounts, JoinCut } from '../log/cuts.ts';
import type { Log, Offsets } from '../log/log.ts';
import { endOffsets, startOffsets } from '../log/offsets.ts';
import { hasRecords } from '../log/scan.ts';
import type { Site } from '../log/site.ts';
import { type Registry, requireSchema, subjectOf } from '../schema/registry.ts';
import { Joiner, type StepParts } from './joiner.ts';
import { type JoinPlan, planJoin, type TableShape } from './plan.ts';
import { Tables } from './tables.ts';
import { Worker } from './worker.ts';

const SHAPE_POLL_MS = 100;

/** Runs a join until `stop` aborts. Its stream's topic must exist. */
export function runJoin(site: Site, registry: Registry, join: JoinConfig, stop: AbortSignal): Promise<void> {
  return Claim.hold<JoinCut>(site, join, stop, async (claim) => {
    while (!claim.signal.aborted) {
      const tables = new Tables(site, registry, join);
      const undescribed = await tables.findUndescribed();
      claim.waitsFor = undescribed?.connector;
      if (undescribed) await pause(SHAPE_POLL_MS, claim.signal);
      else await runPlan(site, registry, join, claim, tables).finally(() => tables.close());
    }
  });
}

export function assertSamePlan({ join, fingerprint }: JoinPlan, cut: JoinCut | undefined): void {
  if (cut === undefined || cut.fingerprint === fingerprint) return;
  throw new EvertError(
    'JOIN_CHANGED',
    `${join.place}: join ${join.name} is not the join that has written ${join.topic} so far`,
    'Undo the change, or give the join a new name: it then starts from the first event, with an output of its own.',
  );
}

async function runPlan(
  site: Site,
  registry: Registry,
  join: JoinConfig,
  claim: Claim<JoinCut>,
  tables: Tables,
): Promise<void> {
  const shapes = new Map<LookupConfig, TableShape>();
  for (const lookup of join.lookups) {
    const { schemaId, key } = tables.cutOf(lookup.table)!;
    shapes.set(lookup, { schema: await requireSchema(registry, schemaId, lookup.table.topic), key });
  }
  const plan = planJoin(site.names, join, (lookup) => shapes.get(lookup)!);
  await claim.settle();
  assertSamePlan(plan, claim.cut);

  const outputSchemaId = await registry.register(subjectOf(join.topic), plan.output);
  await ensureTopic(site.log, join.topic, join.partitions, join.retentionMs);
  await ensureTopic(site.log, plan.deadLetterTopic, 1, FOREVER_MS);
  const steps: StepParts[] = [];
  for (const step of plan.steps) {
    const tasks = await tables.open(step);
    await ensureTopic(site.log, step.topic, tasks.length, FOREVER_MS);
    steps.push({ step, tasks, schemaId: await registry.register(subjectOf(step.topic), step.input) });
  }
  const joiner = new Joiner(plan, steps, outputSchemaId, registry, structuredClone(claim.cut?.counts ?? NO_COUNTS));
  await new Worker(site, claim, plan, tables, joiner, await startOf(site.log, plan, claim.cut)).run();
  if (joiner.deadLetterNotice) site.logger(join.name, joiner.deadLetterNotice);
}

const NO_COUNTS: JoinCounts = {
  joined: 0,
  dropped: 0,
  marked: 0,
  deadLetters: 0,
  misses: { 'null-key': 0, 'no-row': 0, deleted: 0 },
};

function ensureTopic(log: Log, topic: string, partitions: number, retentionMs: number): Promise<void> {
  return log.ensureTopic(topic, { partitions, stamp: 'writer', cleanup: { kind: 'delete', retentionMs } });
}

/** Where the cut stopped. A partition that it does not name, such as one added to the stream, is read from its start. */
async function startOf(
  log: Log,
  { join, steps }: JoinPlan,
  cut: JoinCut | undefined,
): Promise<Pick<JoinCut, 'inputs' | 'outputs'>> {
  const [inputs, outputs]: [Offsets, Offsets] = [{}, { [join.topic]: await endOffsets(log, join.topic) }];
  for (const topic of [join.stream.topic, ...steps.map((step) => step.topic)]) {
    const starts = await startOffsets(log, topic);
    inputs[topic] = starts.map((start, partition) => cut?.inputs[topic]?.[partition] ?? start);
  }
  if (!cut && (await hasRecords(log, join.topic))) {
    const problem = `topic ${join.topic} has records, and the log has no word of join ${join.name} writing them`;
    throw new EvertError(
      'TOPIC_MISMATCH',
      problem,
      'Give the join a topic of its own, or its events would be doubled.',
    );
  }
  return { inputs, outputs };
}

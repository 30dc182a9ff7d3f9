// Brings a plan's topics and schemas into the log. Every worker does so, and each step is safe to repeat.
import { EvertError } from '../base/errors.ts';
import { eventTopic } from '../config/topics.ts';
import type { JoinCut } from '../log/cuts.ts';
import { keptTopic, type Offsets } from '../log/log.ts';
import { endOffsets, startOffsets } from '../log/offsets.ts';
import { hasRecords } from '../log/scan.ts';
import type { Site } from '../log/site.ts';
import { TableNotes } from '../log/table-notes.ts';
import { type Registry, subjectOf } from '../schema/registry.ts';
import { RETRIES, STREAM } from './intake.ts';
import type { JoinerParts } from './joiner.ts';
import { assertContinues, type JoinPlan } from './plan.ts';
import { deadLetterTopic, retryTopic } from './topics.ts';
import { JoinVersions } from './versions.ts';

export interface SetUp extends Omit<JoinerParts, 'tables'> {
  /** Upstream ones first, each with where a partition that no cut names begins. */
  readonly inputs: readonly { readonly number: number; readonly topic: string; readonly starts: readonly number[] }[];
  readonly outputs: Offsets;
}

export async function setUp(site: Site, registry: Registry, plan: JoinPlan): Promise<SetUp> {
  const { log, names } = site;
  const { join, steps } = plan;
  assertContinues(plan, (await site.feed<JoinCut>(join).refresh(log))?.cut);
  const outputSchemaId = await registry.register(subjectOf(join.topic), plan.output);
  await log.ensureTopic(join.topic, eventTopic(join));
  const { from } = await recordVersion(site, plan);

  const streamStarts = (await startOffsets(log, join.stream.topic)).map(
    (start, partition) => from?.[partition] ?? start,
  );
  const inputs = [{ number: STREAM, topic: join.stream.topic, starts: streamStarts }];
  const addInput = async (number: number, topic: string, partitions: number): Promise<void> => {
    await log.ensureTopic(topic, keptTopic(partitions));
    inputs.push({ number, topic, starts: await startOffsets(log, topic) });
  };
  await log.ensureTopic(deadLetterTopic(names, join), keptTopic());
  await addInput(RETRIES, retryTopic(names, join), 1);
  const hopSchemaIds: (number | undefined)[] = [];
  for (const [number, { hop, input }] of steps.entries()) {
    if (hop) await addInput(number, hop.topic, hop.partitions);
    hopSchemaIds.push(hop && (await registry.register(subjectOf(hop.topic), input)));
  }
  for (const topic of new Set(steps.map(({ lookup }) => lookup.table.topic))) {
    const needs = steps.flatMap(({ lookup, needs }) => (lookup.table.topic === topic ? Object.entries(needs) : []));
    await new TableNotes(site, topic).noteReader(join, Object.fromEntries(needs));
  }
  const outputs = { [join.topic]: await endOffsets(log, join.topic) };
  return {
    plan,
    registry,
    outputSchemaId,
    hopSchemaIds,
    deadLetterTopic: deadLetterTopic(names, join),
    inputs,
    outputs,
  };
}

async function recordVersion(site: Site, { join, steps }: JoinPlan): Promise<{ from?: readonly number[] }> {
  const { name, version, topic } = join;
  const versions = new JoinVersions(site);
  const isKnown = async (): Promise<boolean> =>
    (await versions.read()).some((other) => other.name === name && other.version === version);
  // Asked twice, since another worker may have begun in between.
  if (!(await isKnown()) && (await hasRecords(site.log, topic)) && !(await isKnown())) {
    const problem = `topic ${topic} has records, and the log has no word of join ${name} writing them`;
    throw new EvertError(
      'TOPIC_MISMATCH',
      problem,
      'Give the join a topic of its own, or its events would be doubled.',
    );
  }
  return versions.record({
    name,
    version,
    topic,
    createdAtMs: Date.now(),
    hops: steps.flatMap(({ hop }) => hop?.topic ?? []),
    tables: [...new Set(steps.map(({ lookup }) => lookup.table.topic))],
    from: join.start === 'latest' ? await endOffsets(site.log, join.stream.topic) : undefined,
  });
}

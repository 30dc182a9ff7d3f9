// Brings a plan's topics and schemas into the log. Every worker does so, and each step is safe to repeat.
import { EvertError } from '../base/errors.ts';
import type { JoinConfig } from '../config/config.ts';
import { topicSettingsOf } from '../config/topics.ts';
import type { PartContext } from '../coordination/context.ts';
import type { StageCut } from '../coordination/cuts.ts';
import { type Columns, TableLedger } from '../coordination/table-ledger.ts';
import { assertContinues, type JoinPlan } from '../joins/plan.ts';
import type { JoinerParts } from '../joins/stream-table/joiner.ts';
import { keptTopic } from '../log/log.ts';
import { endOffsets, startOffsets } from '../log/offsets.ts';
import { hasRecords } from '../log/scan.ts';
import { type Registry, subjectOf } from '../schema/registry.ts';
import { RETRIES, STREAM } from './event-reader.ts';
import { deadLetterTopic, retryTopic } from './topics.ts';
import { type JoinVersion, JoinVersions } from './versions.ts';

export interface InputTopic {
  readonly number: number;
  readonly topic: string;
  /** Where a partition that no cut names begins. */
  readonly starts: readonly number[];
}

type Particulars = Pick<JoinVersion, 'hops' | 'from' | 'frozen'>;

/** What every join needs. `needs` are the columns that it reads, by their table's topic. */
export async function setUpOutput(
  context: PartContext,
  registry: Registry,
  plan: JoinPlan,
  needs: readonly (readonly [topic: string, columns: Columns])[],
  particulars: Particulars,
): Promise<{ schemaId: number; version: JoinVersion }> {
  const { log, names } = context;
  const { join } = plan;
  assertContinues(plan, (await context.feed<StageCut>(join).refresh(log))?.cut);
  const schemaId = await registry.register(subjectOf(join.topic), plan.output);
  await log.ensureTopic(join.topic, topicSettingsOf(join));
  const tables = [...new Set(needs.map(([topic]) => topic))];
  const version = await recordVersion(context, join, { ...particulars, tables });
  await log.ensureTopic(deadLetterTopic(names, join), keptTopic());
  for (const table of tables) {
    const columns = needs.flatMap(([topic, some]) => (topic === table ? Object.entries(some) : []));
    await new TableLedger(context, table).recordReader(join, Object.fromEntries(columns));
  }
  return { schemaId, version };
}

export async function addInput(
  { log }: PartContext,
  number: number,
  topic: string,
  partitions: number,
): Promise<InputTopic> {
  await log.ensureTopic(topic, keptTopic(partitions));
  return { number, topic, starts: await startOffsets(log, topic) };
}

/** For a stage that reads a stream. Its inputs are listed upstream first. */
export async function setUp(
  context: PartContext,
  registry: Registry,
  plan: JoinPlan,
  own: Partial<Particulars> = {},
): Promise<Omit<JoinerParts, 'tables'> & { inputs: InputTopic[]; version: JoinVersion }> {
  const { log, names } = context;
  const { join, steps, hops } = plan;
  const { schemaId: outputSchemaId, version } = await setUpOutput(
    context,
    registry,
    plan,
    steps.map(({ lookup, needs }) => [lookup.table.topic, needs]),
    {
      ...own,
      hops: [...hops.map(({ topic }) => topic), ...(own.hops ?? [])],
      from: join.start === 'latest' ? await endOffsets(log, join.input.topic) : undefined,
    },
  );
  const starts = (await startOffsets(log, join.input.topic)).map(
    (start, partition) => version.from?.[partition] ?? start,
  );
  const inputs = [
    { number: STREAM, topic: join.input.topic, starts },
    await addInput(context, RETRIES, retryTopic(names, join), 1),
  ];
  const hopSchemaIds: (number | undefined)[] = [];
  for (const { number, topic, partitions, schema } of hops) {
    inputs.push(await addInput(context, number, topic, partitions));
    hopSchemaIds[number] = await registry.register(subjectOf(topic), schema);
  }
  const deadLetters = deadLetterTopic(names, join);
  return { plan, registry, outputSchemaId, hopSchemaIds, deadLetterTopic: deadLetters, inputs, version };
}

async function recordVersion(
  context: PartContext,
  join: JoinConfig,
  rest: Particulars & Pick<JoinVersion, 'tables'>,
): Promise<JoinVersion> {
  const { name, version, topic } = join;
  const versions = new JoinVersions(context);
  // Asked twice, since another worker may have begun in between.
  if (!(await versions.find(join)) && (await hasRecords(context.log, topic)) && !(await versions.find(join))) {
    const problem = `topic ${topic} has records, and the log has no word of join ${name} writing them`;
    throw new EvertError(
      'TOPIC_MISMATCH',
      problem,
      'Give the join a topic of its own, or its events would be doubled.',
    );
  }
  return versions.record({ name, version, topic, createdAtMs: Date.now(), ...rest });
}

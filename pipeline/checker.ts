// Finds what would stop a run, and changes nothing.
import { isDeepStrictEqual } from 'node:util';
import { type ArchiveCut, assertOwnPlace, assertSameTopic } from '../archive/archive-cut.ts';
import { withObjectStore } from '../archive/object-store.ts';
import { type ErrorCode, EvertError } from '../base/errors.ts';
import { formatCount } from '../base/format.ts';
import type { ArchiveConfig } from '../config/archives.ts';
import {
  type ChangesConfig,
  type ConnectorConfig,
  type IndexConfig,
  type JoinConfig,
  kindOf,
  type PartConfig,
  type StreamConfig,
  type TableConfig,
} from '../config/config.ts';
import { topicSettingsOf } from '../config/topics.ts';
import type { SourceTable } from '../connectors/catalog/source-table.ts';
import { inspectConnector } from '../connectors/inspect.ts';
import { FixableError } from '../connectors/protocol/database.ts';
import type { StageCut } from '../coordination/cuts.ts';
import { Generations } from '../indexers/generations/generations.ts';
import { assertContinues } from '../joins/plan.ts';
import { assertPartitions, missingTopic } from '../log/offsets.ts';
import { subjectOf } from '../schema/registry.ts';
import type { Deployment } from './deployment.ts';
import { historyWarning } from './history-gap.ts';
import { selectParts } from './parts.ts';
import { brokenReaders } from './readers.ts';
import { Shapes } from './shapes.ts';

export interface Finding {
  readonly kind: PartConfig['kind'] | 'aggregate' | 'steps' | 'stream' | 'log';
  readonly name: string;
  readonly ok: boolean;
  readonly message: string;
  readonly warning?: string;
  readonly code?: ErrorCode;
  readonly fix?: string;
  /** The statements that mend it. */
  readonly sql?: string;
}

export interface CheckReport {
  readonly ok: boolean;
  readonly findings: readonly Finding[];
}

const UNCHECKED = 'not checked against its tables, whose columns are not known';

export async function check(deployment: Deployment): Promise<CheckReport> {
  const { config } = deployment;
  const checker = new Checker(deployment);
  const streams = config.sources.usable().filter((source) => source.kind === 'stream');
  const findings: Finding[] = [];
  const fault = await deployment.log.knownFault?.();
  if (fault) findings.push({ kind: 'log', name: 'kafka', ok: true, message: 'it answers', warning: fault });
  for (const item of [...streams, ...selectParts(config)]) {
    const [kind, { name }] = [kindOf(item), item];
    const { message, problems, warnings } = await checker.check(item);
    const warning = warnings.join('\n') || undefined;
    if (problems.length === 0) findings.push({ kind, name, ok: true, message, warning });
    for (const problem of problems) {
      const sql = problem instanceof FixableError ? `${problem.sql};` : undefined;
      findings.push({ kind, name, ok: false, message: problem.message, code: problem.code, fix: problem.fix, sql });
    }
  }
  for (const [connector, tables] of checker.captured) {
    for (const { part, message, fix } of await brokenReaders(deployment.context, connector, tables)) {
      findings.push({
        kind: part.kind as Finding['kind'],
        name: part.name,
        ok: false,
        message,
        code: 'BREAKS_READER',
        fix,
      });
    }
  }
  return { ok: findings.every(({ ok }) => ok), findings };
}

export interface Verdict {
  /** A line about what was found. */
  message: string;
  readonly problems: EvertError[];
  readonly warnings: string[];
}

/** Give it connectors first, and one item at a time: what follows is checked against the tables that they found. */
export class Checker {
  readonly captured = new Map<ConnectorConfig, readonly SourceTable[]>();
  private readonly shapes: Shapes;
  private verdict: Verdict = { message: '', problems: [], warnings: [] };

  constructor(private readonly deployment: Deployment) {
    this.shapes = Shapes.inLog(deployment);
  }

  async check(item: PartConfig | StreamConfig): Promise<Verdict> {
    const verdict: Verdict = { message: '', problems: [], warnings: [] };
    this.verdict = verdict;
    try {
      verdict.message = await this.describe(item);
    } catch (error) {
      if (!(error instanceof EvertError)) throw error;
      verdict.problems.push(error);
    }
    return verdict;
  }

  private describe(item: PartConfig | StreamConfig): Promise<string> {
    if (item.kind === 'connector') return this.connector(item);
    if (item.kind === 'stream') return this.stream(item);
    if (item.kind === 'archive') return this.archive(item);
    return item.kind === 'join' ? this.join(item) : this.index(item);
  }

  private async connector(connector: ConnectorConfig): Promise<string> {
    const { context, registry } = this.deployment;
    const { tables, outboxes, problems, warnings } = await inspectConnector(context, registry, connector);
    this.verdict.problems.push(...problems);
    this.verdict.warnings.push(...warnings);
    if (tables.length === connector.tables.length) this.captured.set(connector, tables);
    for (const table of tables) {
      this.shapes.describe(table);
      await this.topic(table.config);
      if (table.config.changes) await this.topic(table.config.changes);
    }
    return `can capture ${[...tables, ...outboxes].map(({ sqlName }) => sqlName).join(', ')}`;
  }

  private async stream(stream: StreamConfig): Promise<string> {
    const state = await this.topic(stream);
    if (!stream.external) await this.deployment.registry.assertFits(subjectOf(stream.topic), stream.schema);
    return state;
  }

  private async join(join: JoinConfig): Promise<string> {
    const { context, registry } = this.deployment;
    const state = await this.topic(join);
    if (join.operator?.kind === 'steps') await (await import('../steps/load-steps.ts')).loadSteps(join, join.operator);
    const plan = await this.shapes.plan(join);
    if (!plan) return UNCHECKED;
    const cut = (await context.feed<StageCut>(join).refresh(context.log))?.cut;
    assertContinues(plan, cut);
    const warning = cut || join.asTable ? undefined : await historyWarning(this.deployment, join);
    if (warning) this.verdict.warnings.push(warning);
    await registry.assertFits(subjectOf(join.topic), plan.output);
    return state;
  }

  private async archive(archive: ArchiveConfig): Promise<string> {
    const { context, log } = this.deployment;
    const { from, to, everyMs } = archive;
    const cut = (await context.feed<ArchiveCut>(archive).refresh(log))?.cut;
    if (cut) await assertSameTopic(log, archive, cut);
    await withObjectStore(archive, undefined, async (store) => {
      await store.assertWritable();
      // An owner's first commit may come between the two looks.
      await assertOwnPlace(store, archive, cut).catch(async () =>
        assertOwnPlace(store, archive, (await context.feed<ArchiveCut>(archive).refresh(log))?.cut),
      );
    });
    if (from.retentionMs < 2 * everyMs)
      this.verdict.warnings.push(`events of ${from.name} may expire before their files are due: lower every`);
    if (cut?.counts.lostOffsets)
      this.verdict.warnings.push(`${formatCount(cut.counts.lostOffsets)} offsets expired before they were archived`);
    return cut ? `${to} holds ${formatCount(cut.counts.events)} events` : `it will begin at ${to}`;
  }

  private async index(index: IndexConfig): Promise<string> {
    const definition = await this.shapes.definition(index);
    const { backends, config } = this.deployment;
    const spec = { namespace: config.names.namespace, index: index.name, fields: definition?.fields ?? index.fields };
    await (await backends.get(index.backend)).check?.({ ...spec, settings: index.settings });
    if (!definition) return UNCHECKED;
    const { live } = await new Generations(this.deployment.context, index.name).read();
    if (!live) return 'its first generation will be built';
    if (isDeepStrictEqual(live.definition, definition)) return `generation ${live.number} is live`;
    return `generation ${live.number} is live, and the config has changed since: rebuild and cut over to apply it`;
  }

  private async topic(source: TableConfig | ChangesConfig | StreamConfig | JoinConfig): Promise<string> {
    const { topic, partitions } = source;
    const ranges = await this.deployment.log.ranges(topic);
    const isExternal = source.kind === 'stream' && source.external;
    if (!ranges && isExternal) throw missingTopic(topic);
    if (!ranges) return `topic ${topic} will be created`;
    if (isExternal) return `topic ${topic} exists`;
    assertPartitions(topic, ranges.length, partitions);
    const settings = topicSettingsOf(source);
    const { wrongSettings } = await this.deployment.log.inspectTopic(topic, settings);
    const changes = Object.entries(wrongSettings).map((setting) => setting.join('='));
    if (changes.length > 0) {
      const command = `kafka-configs.sh --alter --topic ${topic} --add-config ${changes.join()}`;
      this.verdict.warnings.push(`the settings of topic ${topic} will be altered, as by ${command}`);
    }
    return `topic ${topic} exists`;
  }
}

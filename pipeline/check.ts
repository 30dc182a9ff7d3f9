// Finds what would stop a run, and changes nothing.
import { isDeepStrictEqual } from 'node:util';
import { type ErrorCode, EvertError } from '../base/errors.ts';
import type {
  ConnectorConfig,
  IndexConfig,
  JoinConfig,
  PartConfig,
  StreamConfig,
  TableConfig,
} from '../config/config.ts';
import type { SourceTable } from '../connectors/postgres/catalog.ts';
import { checkConnector } from '../connectors/postgres/inspect.ts';
import { Generations } from '../indexers/generations.ts';
import { assertContinues } from '../joins/plan.ts';
import type { JoinCut } from '../log/cuts.ts';
import { assertPartitions, missingTopic } from '../log/offsets.ts';
import { subjectOf } from '../schema/registry.ts';
import type { Deployment } from './deployment.ts';
import { historyWarning } from './history-gap.ts';
import { selectParts } from './parts.ts';
import { brokenReaders } from './readers.ts';
import { Shapes } from './shapes.ts';

export interface Finding {
  readonly kind: PartConfig['kind'] | 'stream';
  readonly name: string;
  readonly ok: boolean;
  readonly message: string;
  readonly warning?: string;
  readonly code?: ErrorCode;
  readonly fix?: string;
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
  for (const item of [...streams, ...selectParts(config)]) {
    const { kind, name } = item;
    try {
      findings.push({ kind, name, ok: true, message: await checker.check(item), warning: checker.warnings.get(item) });
    } catch (error) {
      if (!(error instanceof EvertError)) throw error;
      findings.push({ kind, name, ok: false, message: error.message, code: error.code, fix: error.fix });
    }
  }
  for (const [connector, tables] of checker.captured) {
    for (const { part, message, fix } of await brokenReaders(deployment.site, connector, tables)) {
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

/** Give it connectors first: what follows is checked against the tables that they found. */
export class Checker {
  readonly warnings = new Map<PartConfig | StreamConfig, string | undefined>();
  readonly captured = new Map<ConnectorConfig, SourceTable[]>();
  private readonly shapes: Shapes;

  constructor(private readonly deployment: Deployment) {
    this.shapes = Shapes.inLog(deployment);
  }

  /** Throws the first problem, or returns a line about what was found. */
  check(item: PartConfig | StreamConfig): Promise<string> {
    if (item.kind === 'connector') return this.connector(item);
    if (item.kind === 'stream') return this.stream(item);
    return item.kind === 'join' ? this.join(item) : this.index(item);
  }

  private async connector(connector: ConnectorConfig): Promise<string> {
    const tables = await checkConnector(this.deployment.site, connector);
    this.captured.set(connector, tables);
    for (const table of tables) {
      this.shapes.describe(table);
      await this.topic(table.config);
    }
    return `can capture ${tables.map(({ sqlName }) => sqlName).join(', ')}`;
  }

  private async stream(stream: StreamConfig): Promise<string> {
    const state = await this.topic(stream);
    if (!stream.external) await this.deployment.registry.assertFits(subjectOf(stream.topic), stream.schema);
    return state;
  }

  private async join(join: JoinConfig): Promise<string> {
    const { site, registry } = this.deployment;
    const state = await this.topic(join);
    const plan = await this.shapes.plan(join);
    if (!plan) return UNCHECKED;
    const cut = (await site.feed<JoinCut>(join).refresh(site.log))?.cut;
    assertContinues(plan, cut);
    if (!cut) this.warnings.set(join, await historyWarning(this.deployment, join));
    await registry.assertFits(subjectOf(join.topic), plan.output);
    return state;
  }

  private async index(index: IndexConfig): Promise<string> {
    const definition = await this.shapes.definition(index);
    if (!definition) return UNCHECKED;
    const { live } = await new Generations(this.deployment.site, index.name).read();
    if (!live) return 'its first generation will be built';
    if (isDeepStrictEqual(live.definition, definition)) return `generation ${live.number} is live`;
    return `generation ${live.number} is live, and the config has changed since: rebuild and cut over to apply it`;
  }

  private async topic(source: TableConfig | StreamConfig | JoinConfig): Promise<string> {
    const { topic, partitions } = source;
    const ranges = await this.deployment.log.ranges(topic);
    const isExternal = source.kind === 'stream' && source.external;
    if (!ranges && isExternal) throw missingTopic(topic);
    if (!ranges) return `topic ${topic} will be created`;
    if (!isExternal) assertPartitions(topic, ranges.length, partitions);
    return `topic ${topic} exists`;
  }
}

// The whole deployment at one moment, for the console.

import { SECOND_MS } from '../base/time.ts';
import type { Config, ConnectorConfig, PartConfig, SourceConfig, StageConfig } from '../config/config.ts';
import { kindOf } from '../config/declared.ts';
import { connectorWriting, isStage } from '../config/graph.ts';
import type { HistoryLine } from '../pipeline/index-listing.ts';
import type { ListedPart } from '../pipeline/kinds.ts';
import { partKindOf } from '../pipeline/kinds.ts';
import type { PartStatus } from '../pipeline/part-status.ts';
import { isUsable, listParts } from '../pipeline/parts.ts';
import { type AuditResult, AuditResults } from './audit/results.ts';
import { type DeadLetter, listDeadLetters } from './dead-letters.ts';
import type { Services } from './services.ts';

export interface Node {
  readonly id: string;
  readonly kind: PartStatus['kind'] | 'table' | 'changes' | 'stream';
  readonly name: string;
  /** The nodes that its records come from, and those that it looks rows up in. */
  readonly inputs: readonly string[];
  readonly lookups: readonly string[];
  /** How many offsets its topic has ever had. */
  readonly written?: number;
  readonly status?: PartStatus;
  readonly history?: readonly HistoryLine[];
  /** The newest, without their contents. */
  readonly deadLetters?: readonly Pick<DeadLetter, 'time' | 'position' | 'reason'>[];
  /** By generation, what this process has answered. */
  readonly queries?: Readonly<
    Record<number, { readonly ok: number; readonly error: number; readonly seconds: number }>
  >;
}

export interface Overview {
  readonly atMs: number;
  readonly namespace?: string;
  readonly log: 'Kafka' | 'embedded';
  /** Upstream ones first. */
  readonly nodes: readonly Node[];
  readonly audits: readonly AuditResult[];
}

const FRESH_MS = SECOND_MS / 4;
const LETTERS_SHOWN = 5;

const sourceId = ({ name }: { name: string }): string => `source ${name}`;

/** Pages that ask at the same time share one look. */
export class OverviewReader {
  private readonly audits: AuditResults;
  private reading: Promise<Overview> | undefined;

  constructor(private readonly services: Services) {
    this.audits = new AuditResults(services.deployment.context);
  }

  read(): Promise<Overview> {
    this.reading ??= this.look().finally(() => {
      setTimeout(() => {
        this.reading = undefined;
      }, FRESH_MS).unref();
    });
    return this.reading;
  }

  private async look(): Promise<Overview> {
    const { config } = this.services.deployment;
    const [atMs, { parts }] = [Date.now(), await this.services.status()];
    const nodes: Node[] = [];
    for await (const node of this.nodes(config))
      nodes.push({ ...node, status: parts.find(({ kind, name }) => kind === node.kind && name === node.name) });
    return {
      atMs,
      namespace: config.names.namespace,
      log: config.kafka ? 'Kafka' : 'embedded',
      nodes,
      audits: await this.audits.read(),
    };
  }

  private async *nodes(config: Config): AsyncGenerator<Node> {
    const parts = listParts(config);
    for (const part of parts) if (part.kind === 'connector') yield await this.partNode(`connector ${part.name}`, part);
    for (const source of config.sources.usable()) yield await this.sourceNode(config, source);
    for (const part of parts) {
      if (part.kind !== 'connector' && !isStage(part)) yield await this.partNode(`${part.kind} ${part.name}`, part);
    }
  }

  /** A stage and its output are one node. */
  private async sourceNode(config: Config, source: SourceConfig): Promise<Node> {
    const id = sourceId(source);
    const ranges = (await this.services.deployment.log.ranges(source.topic)) ?? [];
    const written = ranges.reduce((sum, { end }) => sum + end, 0);
    if (isStage(source)) return { ...(await this.partNode(id, source)), written };
    const connector = connectorWriting(config, source);
    const inputs = connector ? [`connector ${connector}`] : [];
    return { id, kind: source.kind, name: source.name, written, inputs, lookups: [] };
  }

  private async partNode(id: string, part: ListedPart): Promise<Node> {
    const node = { id, kind: kindOf(part), name: part.name };
    if (!isUsable(part)) return { ...node, inputs: [], lookups: [] };
    const { records, lookups } = partKindOf(part).inputs(part);
    return {
      ...node,
      inputs: records ? [sourceId(records)] : [],
      lookups: lookups.map(sourceId),
      ...(await this.detailsOf(part)),
    };
  }

  private async detailsOf(part: PartConfig): Promise<Pick<Node, 'history' | 'queries' | 'deadLetters'>> {
    const { services } = this;
    if (part.kind === 'index') {
      const { history } = await services.index(part.name).list();
      return { history, queries: Object.fromEntries(services.searcher(part.name).counts) };
    }
    const hasDeadLetters = isStage(part) || (part.kind === 'connector' && part.outboxes.length > 0);
    return hasDeadLetters ? { deadLetters: await this.lettersOf(part) } : {};
  }

  private async lettersOf(part: StageConfig | ConnectorConfig): Promise<Node['deadLetters']> {
    const letters: DeadLetter[] = [];
    // On Kafka, commit markers take up offsets too.
    for await (const some of listDeadLetters(
      this.services.deployment.context,
      part,
      new AbortController().signal,
      2 * LETTERS_SHOWN,
    ))
      letters.push(...some);
    return letters.slice(-LETTERS_SHOWN).map(({ time, position, reason }) => ({ time, position, reason }));
  }
}

export { OverviewReader as Overviewer };

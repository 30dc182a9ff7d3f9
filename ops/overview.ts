// The whole deployment at one moment, for the console.

import { SECOND_MS } from '../base/time.ts';
import type { Config, IndexConfig, PartConfig, SourceConfig } from '../config/config.ts';
import { kindOf } from '../config/declared.ts';
import { connectorWriting, isStage } from '../config/graph.ts';
import type { HistoryLine } from '../pipeline/index-listing.ts';
import { type ListedPart, partKindOf } from '../pipeline/kinds.ts';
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
  /** Only the newest are given, without their contents. */
  readonly deadLetters?: readonly Pick<DeadLetter, 'time' | 'position' | 'reason'>[];
  /** For each generation's number, the queries that this process has answered from it. */
  readonly queries?: Readonly<
    Record<number, { readonly ok: number; readonly error: number; readonly seconds: number }>
  >;
}

export interface Overview {
  readonly atMs: number;
  readonly namespace?: string;
  readonly log: 'Kafka' | 'embedded';
  /** Upstream nodes come first. */
  readonly nodes: readonly Node[];
  readonly audits: readonly AuditResult[];
}

const FRESH_MS = SECOND_MS / 4;
const DEAD_LETTERS_SHOWN = 5;

const partId = ({ kind, name }: { kind: string; name: string }): string => `${kind} ${name}`;
const sourceId = ({ name }: { name: string }): string => `source ${name}`;

/** Where a part's node stands in the list. A stage shares the node of the source that it writes. */
function positionOf(part: ListedPart): 'before-sources' | 'among-sources' | 'after-sources' {
  switch (part.kind) {
    case 'connector':
      return 'before-sources';
    case 'stream-join':
    case 'table-join':
    case 'aggregate':
    case 'steps':
      return 'among-sources';
    case 'archive':
    case 'index':
      return 'after-sources';
  }
}

/** Reads the overview. Consoles that ask at about the same time share one read. */
export class OverviewReader {
  private readonly audits: AuditResults;
  private reading: Promise<Overview> | undefined;

  constructor(private readonly services: Services) {
    this.audits = new AuditResults(services.deployment.context);
  }

  read(): Promise<Overview> {
    this.reading ??= this.readNow().finally(() => {
      setTimeout(() => {
        this.reading = undefined;
      }, FRESH_MS).unref();
    });
    return this.reading;
  }

  private async readNow(): Promise<Overview> {
    const { config } = this.services.deployment;
    const atMs = Date.now();
    const { parts } = await this.services.status();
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
    for (const part of parts) {
      if (positionOf(part) === 'before-sources') yield await this.partNode(partId(part), part);
    }
    for (const source of config.sources.usable()) yield await this.sourceNode(config, source);
    for (const part of parts) {
      if (positionOf(part) === 'after-sources') yield await this.partNode(partId(part), part);
    }
  }

  private async sourceNode(config: Config, source: SourceConfig): Promise<Node> {
    const id = sourceId(source);
    const ranges = (await this.services.deployment.log.ranges(source.topic)) ?? [];
    const written = ranges.reduce((sum, { end }) => sum + end, 0);
    if (isStage(source)) return { ...(await this.partNode(id, source)), written };
    const connector = connectorWriting(config, source);
    const inputs = connector ? [partId({ kind: 'connector', name: connector })] : [];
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
      deadLetters: await this.newestDeadLetters(part),
      ...(part.kind === 'index' && (await this.indexDetails(part))),
    };
  }

  private async indexDetails({ name }: IndexConfig): Promise<Pick<Node, 'history' | 'queries'>> {
    const { history } = await this.services.index(name).list();
    return { history, queries: Object.fromEntries(this.services.searcher(name).counts) };
  }

  private async newestDeadLetters(part: PartConfig): Promise<Node['deadLetters']> {
    const { context } = this.services.deployment;
    if (!partKindOf(part).deadLetters?.(part, context.names).isInUse) return undefined;
    const newest: DeadLetter[] = [];
    for await (const some of listDeadLetters(this.services.deployment, part, new AbortController().signal))
      if (newest.push(...some.slice(0, DEAD_LETTERS_SHOWN)) >= DEAD_LETTERS_SHOWN) break;
    return newest.slice(-DEAD_LETTERS_SHOWN).map(({ time, position, reason }) => ({ time, position, reason }));
  }
}

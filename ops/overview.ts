// The whole deployment at one moment, for the console.
import { SECOND_MS } from '../base/time.ts';
import { type Config, type ConnectorConfig, type JoinConfig, kindOf } from '../config/config.ts';
import type { HistoryLine } from '../pipeline/index-listing.ts';
import { connectorFilling } from '../pipeline/parts.ts';
import { type AuditResult, AuditResults } from './audit/results.ts';
import { type DeadLetter, listDeadLetters } from './dead-letters.ts';
import type { Pipeline } from './pipeline.ts';
import type { PartStatus } from './status.ts';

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
export class Overviewer {
  private readonly audits: AuditResults;
  private reading: Promise<Overview> | undefined;

  constructor(private readonly pipeline: Pipeline) {
    this.audits = new AuditResults(pipeline.deployment.context);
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
    const { config } = this.pipeline.deployment;
    const [atMs, { parts }] = [Date.now(), await this.pipeline.status()];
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
    const { pipeline } = this;
    for (const name of config.connectors.names()) {
      const usable = config.connectors.usable().find((connector) => connector.name === name);
      const deadLetters = usable?.outboxes.length ? await this.lettersOf(usable) : undefined;
      yield { id: `connector ${name}`, kind: 'connector', name, inputs: [], lookups: [], deadLetters };
    }
    for (const source of config.sources.usable()) {
      const [kind, { name, topic }] = [kindOf(source), source];
      const written = ((await pipeline.deployment.log.ranges(topic)) ?? []).reduce((sum, { end }) => sum + end, 0);
      const [node, connector] = [{ id: sourceId(source), kind, name, written }, connectorFilling(config, source)];
      yield source.kind === 'join'
        ? {
            ...node,
            inputs: [sourceId(source.input)],
            lookups: source.lookups.map(({ table }) => sourceId(table)),
            deadLetters: await this.lettersOf(source),
          }
        : { ...node, inputs: connector ? [`connector ${connector}`] : [], lookups: [] };
    }
    for (const name of config.archives.names()) {
      const inputs = config.archives.usable().flatMap((usable) => (usable.name === name ? sourceId(usable.from) : []));
      yield { id: `archive ${name}`, kind: 'archive', name, inputs, lookups: [] };
    }
    for (const { name, from } of config.indexes.usable()) {
      const [{ history }, queries] = [
        await pipeline.index(name).list(),
        Object.fromEntries(pipeline.searcher(name).counts),
      ];
      yield { id: `index ${name}`, kind: 'index', name, inputs: [sourceId(from)], lookups: [], history, queries };
    }
  }

  private async lettersOf(part: JoinConfig | ConnectorConfig): Promise<Node['deadLetters']> {
    const letters: DeadLetter[] = [];
    // On Kafka, commit markers take up offsets too.
    for await (const some of listDeadLetters(
      this.pipeline.deployment.context,
      part,
      new AbortController().signal,
      2 * LETTERS_SHOWN,
    ))
      letters.push(...some);
    return letters.slice(-LETTERS_SHOWN).map(({ time, position, reason }) => ({ time, position, reason }));
  }
}

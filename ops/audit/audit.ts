// Compares each layer with the one that it follows, while writes go on.

import { globSync } from 'tinyglobby';
import { formatCount } from '../../base/format.ts';
import type { ConnectorConfig, IndexConfig, PartConfig, StageConfig, TableJoinConfig } from '../../config/config.ts';
import { sourceOfKind } from '../../config/find-source.ts';
import { isStage, tablesBehind } from '../../config/graph.ts';
import { describeTable } from '../../connectors/catalog/source-table.ts';
import { Database } from '../../connectors/protocol/database.ts';
import { keyRequests } from '../../connectors/requests.ts';
import type { ConnectorCut } from '../../coordination/cuts.ts';
import { generationCopy } from '../../indexers/generations/generation-copy.ts';
import { Generations } from '../../indexers/generations/generations.ts';
import { tablesRead } from '../../joins/table-table/table-plan.ts';
import { CatchUp } from '../../pipeline/catch-up.ts';
import { requestSnapshots } from '../../pipeline/connector-requests.ts';
import type { Deployment } from '../../pipeline/deployment.ts';
import { awaitConnector } from '../../pipeline/kinds/connector.ts';
import { shapesInLog } from '../../pipeline/kinds.ts';
import { type Comparison, type Copy, compare, type Difference, LISTED_MAX } from '../../store/compare.ts';
import { findTable } from '../../store/table-source.ts';
import { checkRate } from '../rate.ts';
import type { AuditCheck, AuditReport } from './report.ts';
import { recordAudit } from './results.ts';
import { recomputedRows, rowsInLevelDb, rowsInPostgres } from './row-sets.ts';

export interface AuditOptions {
  /** Everything by default. */
  readonly tables?: readonly string[];
  readonly repair?: boolean;
  /** How many rows a second may be read from Postgres. */
  readonly rate?: number;
  readonly signal?: AbortSignal;
}

/** Sees to it that the connector runs while the work lasts. */
export type WithConnector = <T>(
  connector: ConnectorConfig,
  work: (catchUp: CatchUp, signal: AbortSignal) => Promise<T>,
) => Promise<T>;

type Subject = Pick<AuditCheck, 'layer' | 'name' | 'against'>;

const ADVICE: Partial<Record<Subject['layer'], string>> = {
  table: 'delete its files while the join is stopped',
  join: 'raise its version',
  index: 'rebuild the index',
};
const NOTHING: Comparison = { rows: 0, differing: 0, differences: [] };

export class Audit {
  private readonly checks: AuditCheck[] = [];
  private readonly topics: readonly string[];

  constructor(
    private readonly deployment: Deployment,
    private readonly options: AuditOptions,
    private readonly withConnector: WithConnector,
    private readonly signal: AbortSignal,
  ) {
    checkRate(options.rate);
    this.topics = (options.tables ?? []).map((name) => sourceOfKind(deployment.config, ['table'], name).topic);
  }

  /** Upstream parts come first, so that a repair of the topic reaches the others. */
  async run(parts: readonly PartConfig[]): Promise<AuditReport> {
    for (const part of parts) {
      if (part.kind === 'connector') await this.connector(part);
      else if (part.kind === 'table-join') await this.tableJoin(part);
      else if (isStage(part)) await this.lookedUpTables(part);
      else if (part.kind === 'index') await this.index(part);
    }
    await recordAudit(this.deployment.context, this.checks);
    return { ok: this.checks.every(({ status }) => status !== 'different'), checks: this.checks };
  }

  skip(subject: Subject, note: string): void {
    this.checks.push({ ...subject, ...NOTHING, status: 'skipped', note });
  }

  isWanted(topic: string): boolean {
    return this.topics.length === 0 || this.topics.includes(topic);
  }

  private async connector(connector: ConnectorConfig): Promise<void> {
    const { deployment } = this;
    const cut = (await deployment.context.feed<ConnectorCut>(connector).refresh(deployment.log))?.cut;
    const tables = connector.tables.filter(({ topic }) => this.isWanted(topic));
    const captured = tables.filter(({ topic }) => cut?.lsn && cut.tables[topic]);
    for (const { name, from } of tables.filter((table) => !captured.includes(table)))
      this.skip({ layer: 'topic', name, against: from }, 'it is not being captured: run `evert run` first');
    if (captured.length === 0) return;
    await this.withConnector(connector, async (catchUp, signal) => {
      for (const config of captured) {
        await awaitConnector(catchUp, connector, [config]);
        const table = await Database.use(connector.url, { signal }, (database) => describeTable(database, config));
        const copy = rowsInPostgres(deployment, connector, table, { catchUp, rate: this.options.rate, signal });
        await this.check({ layer: 'topic', name: config.name, against: table.sqlName }, [copy]);
      }
    });
  }

  private async lookedUpTables(stage: StageConfig): Promise<void> {
    const { deployment } = this;
    const { context, registry } = deployment;
    for (const step of (await shapesInLog(deployment).plan(stage))?.lookups ?? []) {
      const { name, table } = step.lookup;
      if (!this.isWanted(table.topic)) continue;
      const subject: Subject = { layer: 'table', name: `${stage.name}.${name}`, against: table.topic };
      const source = (await findTable(context, registry, table))!;
      const cwd = context.stateDirectory(stage.part);
      const pattern = `worker-*/${name}/${step.partitions === undefined ? 'whole' : '[0-9]*'}`;
      const directories = globSync(pattern, { cwd, onlyDirectories: true, expandDirectories: false, absolute: true });
      if (source.foreign) this.skip(subject, 'another program writes its topic');
      else if (step.lookup.by) this.skip(subject, 'it is kept by other columns than its key');
      else if (directories.length === 0) this.skip(subject, 'it is not on this machine');
      else
        await this.check(
          subject,
          directories.map((directory) => rowsInLevelDb(deployment, directory, step, source)),
        );
    }
  }

  private async tableJoin(join: TableJoinConfig): Promise<void> {
    const subject: Subject = {
      layer: 'join',
      name: join.name,
      against: tablesRead(join)
        .map(({ name }) => name)
        .join(', '),
    };
    if (tablesBehind(join).some(({ topic }) => this.isWanted(topic)))
      await this.check(subject, [await recomputedRows(this.deployment, join, this.signal)]);
  }

  private async index(index: IndexConfig): Promise<void> {
    const { context } = this.deployment;
    for (const generation of (await new Generations(context, index.name).read()).generations) {
      const { topic } = generation.definition;
      const subject: Subject = { layer: 'index', name: `${index.name}.${generation.number}`, against: topic };
      if (this.isWanted(topic)) await this.check(subject, [generationCopy(this.deployment, generation, this.signal)]);
    }
  }

  private async check(subject: Subject, copies: readonly Copy[]): Promise<void> {
    const found = await this.confirm(copies);
    if (typeof found === 'string') return this.skip(subject, found);
    const { differing } = found;
    if (differing === 0) return void this.checks.push({ ...subject, ...found, status: 'equal' });
    const connector = this.deployment.config.connectors
      .usable()
      .find(({ tables }) => tables.some(({ topic }) => topic === copies[0]!.topic));
    if (!connector || !this.options.repair) {
      const advice = ADVICE[subject.layer];
      return void this.checks.push({
        ...subject,
        ...found,
        status: 'different',
        note: connector ? '--repair mends it' : advice,
      });
    }
    const { topic } = copies[0]!;
    const keys = found.differences.map(({ key }) => key);
    const requests = [...(differing > keys.length ? [{ topic }] : []), ...keyRequests(topic, keys)];
    const repair = (catchUp: CatchUp): Promise<void> =>
      requestSnapshots(this.deployment.context, catchUp, connector, requests);
    await (subject.layer === 'topic'
      ? repair(new CatchUp(this.deployment, [connector], this.signal))
      : this.withConnector(connector, repair));
    const left = await this.confirm(copies);
    const isRepaired = typeof left !== 'string' && left.differing === 0;
    this.checks.push(
      isRepaired
        ? { ...subject, ...found, status: 'repaired' }
        : {
            ...subject,
            ...(typeof left === 'string' ? found : left),
            status: 'different',
            note: 'these are left after a repair',
          },
    );
  }

  /** A key differs only if it does so again at a second look, which for Postgres comes after a later cut. */
  private async confirm(copies: readonly Copy[]): Promise<(Comparison & { note?: string }) | string> {
    const { log } = this.deployment;
    const [differences, unread] = [[] as Difference[], [] as string[]];
    let [rows, differing] = [0, 0];
    for (const copy of copies) {
      const first = await compare(log, copy, undefined, this.signal);
      const suspects = typeof first === 'string' ? [] : first.differences.map(({ key }) => key);
      const second = suspects.length > 0 ? await compare(log, copy, suspects, this.signal) : first;
      if (typeof first === 'string' || typeof second === 'string') {
        unread.push(String(second));
        continue;
      }
      rows += first.rows;
      // Those beyond the limit have had one look.
      differing += second.differing + first.differing - suspects.length;
      differences.push(...second.differences.slice(0, LISTED_MAX - differences.length));
    }
    if (unread.length === copies.length) return unread[0]!;
    const note =
      unread.length > 0
        ? `${formatCount(unread.length)} of its ${copies.length} stores were not read: ${unread[0]}`
        : undefined;
    return { rows, differing, differences, note };
  }
}

// Compares each layer with the one that it follows, while writes go on.

import { globSync } from 'tinyglobby';
import type { EvertError } from '../../base/errors.ts';
import { explain } from '../../base/errors.ts';
import type { ConnectorConfig, IndexConfig, PartConfig, StageConfig, TableJoinConfig } from '../../config/config.ts';
import { sourceOfKind } from '../../config/find-source.ts';
import { tablesBehind } from '../../config/graph.ts';
import { inheritanceProblem } from '../../connectors/catalog/inheritance.ts';
import { describeTable } from '../../connectors/catalog/source-table.ts';
import { Database } from '../../connectors/protocol/database.ts';
import { keyRequests, type Request } from '../../connectors/requests.ts';
import type { ConnectorCut } from '../../coordination/cuts.ts';
import { generationRows } from '../../indexers/generations/generation-rows.ts';
import { Generations } from '../../indexers/generations/generations.ts';
import { tablesRead } from '../../joins/table-table/table-plan.ts';
import { CatchUp } from '../../pipeline/catch-up.ts';
import { requestSnapshots } from '../../pipeline/connector-requests.ts';
import type { Deployment } from '../../pipeline/deployment.ts';
import { awaitConnector } from '../../pipeline/kinds/connector.ts';
import { shapesInLog } from '../../pipeline/kinds.ts';
import { isKeptByValue } from '../../runtime/lookups/key-column.ts';
import type { Comparison, RowSet } from '../../store/compare.ts';
import { findTable } from '../../store/table-source.ts';
import { checkRate } from '../rate.ts';
import { type Confirmed, compareTwice } from './compare-twice.ts';
import type { AuditCheck, AuditReport } from './report.ts';
import { recordAudit } from './results.ts';
import { recomputedRows, rowsInLevelDb, rowsInPostgres } from './row-sets.ts';

export interface AuditOptions {
  /** Only the layers of these tables are compared. By default, all are. */
  readonly tables?: readonly string[];
  readonly repair?: boolean;
  /** How many rows a second may be read from Postgres. */
  readonly rate?: number;
  readonly signal?: AbortSignal;
}

/** Makes sure that the connector runs while the work lasts. */
export type WithConnector = <T>(
  connector: ConnectorConfig,
  work: (catchUp: CatchUp, signal: AbortSignal) => Promise<T>,
) => Promise<T>;

type Subject = Pick<AuditCheck, 'layer' | 'name' | 'against'>;

/** What to do about differences that `--repair` cannot fix. */
const ADVICE: Partial<Record<Subject['layer'], string>> = {
  table: 'delete its files while the join is stopped',
  join: 'raise its version',
  index: 'rebuild the index',
};
const NOTHING_COMPARED: Comparison = { rows: 0, differing: 0, differences: [] };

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
    for (const part of parts) await this.auditPart(part);
    await recordAudit(this.deployment.context, this.checks);
    return { ok: this.checks.every(({ status }) => status !== 'different'), checks: this.checks };
  }

  skip(subject: Subject, note: string): void {
    this.checks.push({ ...subject, ...NOTHING_COMPARED, status: 'skipped', note });
  }

  isWanted(topic: string): boolean {
    return this.topics.length === 0 || this.topics.includes(topic);
  }

  private async auditPart(part: PartConfig): Promise<void> {
    switch (part.kind) {
      case 'connector':
        return this.connector(part);
      case 'table-join':
        return this.tableJoin(part);
      case 'stream-join':
      case 'aggregate':
      case 'steps':
        return this.lookedUpTables(part);
      case 'index':
        return this.index(part);
      case 'archive':
        // Archives are not audited.
        return;
      default:
        return part satisfies never;
    }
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
        const rows = rowsInPostgres(deployment, connector, table, { catchUp, rate: this.options.rate, signal });
        await this.check(
          { layer: 'topic', name: config.name, against: table.sqlName },
          [rows],
          inheritanceProblem(table),
        );
      }
    });
  }

  private async lookedUpTables(stage: StageConfig): Promise<void> {
    const { deployment } = this;
    const { context, registry } = deployment;
    for (const plan of (await shapesInLog(deployment).plan(stage))?.lookups ?? []) {
      const { name, table } = plan.lookup;
      if (!this.isWanted(table.topic)) continue;
      const subject: Subject = { layer: 'table', name: `${stage.name}.${name}`, against: table.topic };
      const source = (await findTable(context, registry, table))!;
      const cwd = context.stateDirectory(stage.part);
      const pattern = `worker-*/${name}/${plan.partitions === undefined ? 'whole' : '[0-9]*'}`;
      const directories = globSync(pattern, { cwd, onlyDirectories: true, expandDirectories: false, absolute: true });
      if (source.foreign) this.skip(subject, 'another program writes its topic');
      else if (plan.lookup.by) this.skip(subject, 'it is kept by other columns than its key');
      else if (isKeptByValue(plan, source.schema.type))
        this.skip(subject, 'it is kept by the folded values of its key');
      else if (directories.length === 0) this.skip(subject, 'it is not on this machine');
      else
        await this.check(
          subject,
          directories.map((directory) => rowsInLevelDb(deployment, directory, plan, source)),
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
      if (this.isWanted(topic)) await this.check(subject, [generationRows(this.deployment, generation, this.signal)]);
    }
  }

  /** `knownCause` explains differences that no repair could fix. */
  private async check(subject: Subject, rowSets: readonly RowSet[], knownCause?: EvertError): Promise<void> {
    const found = await compareTwice(this.deployment.log, rowSets, this.signal);
    if (typeof found === 'string') this.skip(subject, found);
    else if (found.differing === 0) this.checks.push({ ...subject, ...found, status: 'equal' });
    else if (knownCause) this.checks.push({ ...subject, ...found, status: 'different', note: explain(knownCause) });
    else this.checks.push(await this.handleDifferences(subject, rowSets, found));
  }

  /** Only a captured table can be repaired, by having its connector read the rows again. */
  private async handleDifferences(subject: Subject, rowSets: readonly RowSet[], found: Confirmed): Promise<AuditCheck> {
    const { config, log } = this.deployment;
    const { topic } = rowSets[0]!;
    const connector = config.connectors.usable().find(({ tables }) => tables.some((table) => table.topic === topic));
    if (!connector) return { ...subject, ...found, status: 'different', note: ADVICE[subject.layer] };
    if (!this.options.repair) return { ...subject, ...found, status: 'different', note: '--repair fixes it' };

    const repair = (catchUp: CatchUp): Promise<void> =>
      requestSnapshots(this.deployment.context, catchUp, connector, repairRequests(topic, found));
    // A topic is compared with Postgres inside `withConnector`, so its connector is running already.
    if (subject.layer === 'topic') await repair(new CatchUp(this.deployment, [connector], this.signal));
    else await this.withConnector(connector, repair);

    const left = await compareTwice(log, rowSets, this.signal);
    if (typeof left !== 'string' && left.differing === 0) return { ...subject, ...found, status: 'repaired' };
    const remaining = typeof left === 'string' ? found : left;
    return { ...subject, ...remaining, status: 'different', note: 'these are left after a repair' };
  }
}

/** Where more keys differ than are listed, the whole table is read again too. */
function repairRequests(topic: string, { differing, differences }: Comparison): Request[] {
  const keys = differences.map(({ key }) => key);
  return [...(differing > keys.length ? [{ topic }] : []), ...keyRequests(topic, keys)];
}

// Compares a connector's tables with their topics. Small tables share one connection and one wait for the connector.

import { EvertError, isTransient } from '../../base/errors.ts';
import { type Cause, causeOf } from '../../base/problem.ts';
import { RateLimiter } from '../../base/time.ts';
import type { ConnectorConfig, TableConfig } from '../../config/config.ts';
import { inheritanceProblem } from '../../connectors/catalog/inheritance.ts';
import { describeTable, type SourceTable } from '../../connectors/catalog/source-table.ts';
import { Database } from '../../connectors/protocol/database.ts';
import type { ConnectorCut } from '../../coordination/cuts.ts';
import type { CatchUp } from '../../pipeline/catch-up.ts';
import type { Deployment } from '../../pipeline/deployment.ts';
import { awaitConnector } from '../../pipeline/kinds/connector.ts';
import type { RowSet } from '../../store/compare.ts';
import type { Checker } from './checker.ts';
import type { Subject } from './findings.ts';
import { type HeldRows, holdSmallTable, rowsInPostgres, withHeldRows } from './row-sets.ts';

/** So many keys of small tables are held in memory until the next wait for the connector. */
const HELD_BYTES_MAX = 16 * 2 ** 20;

interface Read {
  readonly table: SourceTable;
  readonly held: HeldRows | undefined;
}

export const topicSubject = ({ name, from }: TableConfig): Subject => ({ layer: 'topic', name, against: from });

export class TopicAudit {
  private readonly deployment: Deployment;

  constructor(
    private readonly checker: Checker,
    private readonly connector: ConnectorConfig,
    private readonly catchUp: CatchUp,
    private readonly signal: AbortSignal,
  ) {
    this.deployment = catchUp.deployment;
  }

  async run(tables: readonly TableConfig[]): Promise<void> {
    const { connector, signal, checker } = this;
    const flowing = await this.awaitTables(tables);
    const limiter = new RateLimiter(checker.options.rate);
    for (let next = 0; next < flowing.length; ) {
      const group: Read[] = [];
      await Database.use(connector.url, { signal }, async (database) => {
        for (let heldBytes = 0; next < flowing.length && heldBytes < HELD_BYTES_MAX; next++) {
          const config = flowing[next]!;
          checker.findings.doing = `reading ${config.name}, table ${next + 1} of ${flowing.length}`;
          await this.forTable(config, async () => {
            const table = await describeTable(database, config);
            const held = await holdSmallTable(this.deployment.log, database, table, limiter, signal);
            heldBytes += held?.sizeBytes ?? 0;
            group.push({ table, held });
          });
        }
      });
      await this.compareGroup(group);
    }
  }

  private async compareGroup(group: readonly Read[]): Promise<void> {
    const { checker, catchUp, signal } = this;
    const flowing = new Set(await this.awaitTables(group.map(({ table }) => table.config)));
    for (const { table, held } of group.filter(({ table }) => flowing.has(table.config))) {
      const whole = rowsInPostgres(this.deployment, this.connector, table, {
        catchUp,
        rate: checker.options.rate,
        signal,
      });
      const rows: RowSet = held ? withHeldRows(whole, held) : whole;
      const subject = { ...topicSubject(table.config), against: table.sqlName };
      await this.forTable(table.config, () =>
        checker.check(subject, [rows], { knownCause: inheritanceProblem(table) }),
      );
    }
  }

  /** Waits until the connector has all that Postgres has committed, and returns the tables that have not stopped. */
  private async awaitTables(tables: readonly TableConfig[]): Promise<readonly TableConfig[]> {
    const { context, log } = this.deployment;
    this.checker.findings.doing = `waiting for connector ${this.connector.name}`;
    let failure: unknown;
    await awaitConnector(this.catchUp, this.connector, tables).catch((error: unknown) => {
      failure = error;
    });
    this.signal.throwIfAborted();
    const cut = (await context.feed<ConnectorCut>(this.connector).refresh(log))?.cut;
    const flowing: TableConfig[] = [];
    for (const table of tables) {
      const stop = cut?.tables[table.topic]?.stopped;
      if (stop) this.fail(table, stop);
      else flowing.push(table);
    }
    if (failure === undefined) return flowing;
    if (flowing.length === tables.length) throw failure;
    return this.awaitTables(flowing);
  }

  /** A table that cannot be read fails alone. */
  private async forTable(table: TableConfig, work: () => Promise<void>): Promise<void> {
    try {
      await work();
    } catch (error) {
      if (!(error instanceof EvertError) || isTransient(error) || this.signal.aborted) throw error;
      this.fail(table, causeOf(error));
    }
  }

  private fail(table: TableConfig, cause: Cause): void {
    this.checker.faults.ofTables.set(table.topic, cause);
    this.checker.findings.fail(topicSubject(table), cause);
  }
}

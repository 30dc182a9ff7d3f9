import type { AnyTable, IndexConfig, JoinConfig, SourceConfig } from '../config/config.ts';
import type { SourceTable } from '../connectors/catalog/source-table.ts';
import { changesSchema } from '../connectors/writing/change-event.ts';
import type { Names } from '../coordination/names.ts';
import { type Definition, defineIndex } from '../indexers/generations/definition.ts';
import { type JoinPlan, planJoin } from '../joins/plan.ts';
import { planTableJoin, type TablePlan, tablesRead } from '../joins/table-table/table-plan.ts';
import { type OperatorPlan, planOperator } from '../runtime/operators/operator-plan.ts';
import { type JoinVersion, JoinVersions } from '../runtime/versions.ts';
import type { Schema } from '../schema/schema.ts';
import { findTable, type TableShape, type TableSource } from '../store/table-source.ts';
import type { Deployment } from './deployment.ts';

type KnownTable = TableShape & Partial<TableSource>;

/** Works out joins' plans and indexes' definitions. Each is undefined while the shape of a table is not known. */
export class Shapes {
  private readonly tables = new Map<AnyTable, KnownTable | undefined>();

  constructor(
    private readonly names: Names,
    private readonly find: (table: AnyTable) => Promise<TableSource | undefined>,
    private readonly versionOf: (join: JoinConfig) => Promise<JoinVersion | undefined>,
  ) {}

  static inLog({ config, context, registry }: Deployment): Shapes {
    return new Shapes(
      config.names,
      (table) => findTable(context, registry, table),
      (join) => new JoinVersions(context).find(join),
    );
  }

  /** A table that is not described here is looked for in the log. */
  describe({ config, encoder }: SourceTable): void {
    this.tables.set(config, { schema: encoder.schema, key: encoder.key, partitions: config.partitions });
  }

  async table(table: AnyTable): Promise<KnownTable | undefined> {
    if (!this.tables.has(table))
      this.tables.set(table, await (table.join ? this.outputOf(table.join) : this.find(table)));
    return this.tables.get(table);
  }

  async tablePlan(join: JoinConfig): Promise<TablePlan | undefined> {
    for (const table of tablesRead(join)) if (!(await this.table(table))) return undefined;
    return planTableJoin(this.names, join, (table) => this.tables.get(table)!, (await this.versionOf(join))?.frozen);
  }

  async plan(join: JoinConfig): Promise<JoinPlan | undefined> {
    if (join.input.kind === 'table') return this.tablePlan(join);
    const event = await this.schemaOf(join.input);
    for (const { table } of join.lookups) if (!(await this.table(table))) return undefined;
    const planOf = join.operator ? planOperator : planJoin;
    return event && planOf(this.names, join, { event, shapeOf: ({ table }) => this.tables.get(table)! });
  }

  async definition(index: IndexConfig): Promise<Definition | undefined> {
    const { from, place } = index;
    const [schema, table] = [await this.schemaOf(from), from.kind === 'table' ? await this.table(from) : undefined];
    if (table?.foreign)
      throw place.at('from').error(`${from.name} is not captured by Evert`, 'Index a join that looks it up.');
    return schema && defineIndex(index, schema.type, table?.connector?.namespace);
  }

  private async outputOf(join: JoinConfig): Promise<KnownTable | undefined> {
    const plan = (await this.plan(join)) as TablePlan | OperatorPlan | undefined;
    return (
      plan && { schema: plan.output, key: 'base' in plan ? plan.base.key : plan.tableKey!, partitions: join.partitions }
    );
  }

  private async schemaOf(source: SourceConfig): Promise<Schema | undefined> {
    if (source.kind === 'stream') return source.schema;
    if (source.kind === 'join') return (await this.plan(source))?.output;
    const row = (await this.table(source.kind === 'table' ? source : source.table))?.schema;
    return row && source.kind === 'changes' ? changesSchema(source.name, row) : row;
  }
}

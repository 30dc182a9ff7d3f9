import type { IndexConfig, JoinConfig, TableConfig } from '../config/config.ts';
import { type Definition, defineIndex } from '../indexers/definition.ts';
import { type JoinPlan, planJoin, type TableShape } from '../joins/plan.ts';
import type { ConnectorCut, TableCut } from '../log/cuts.ts';
import { requireSchema } from '../schema/registry.ts';
import type { Deployment } from './deployment.ts';
import { tablesOf } from './parts.ts';

export async function tableCut({ site }: Deployment, { connector, topic }: TableConfig): Promise<TableCut | undefined> {
  return (await site.feed<ConnectorCut>({ kind: 'connector', name: connector }).refresh(site.log))?.cut?.tables[topic];
}

/** Works out joins' plans and indexes' definitions. Each is undefined while the shape of a table is not known. */
export class Shapes {
  private readonly tables = new Map<TableConfig, TableShape | undefined>();

  constructor(private readonly deployment: Deployment) {}

  /** A table that is not described here is looked for in the log. */
  describe(table: TableConfig, shape: TableShape): void {
    this.tables.set(table, shape);
  }

  async plan(join: JoinConfig): Promise<JoinPlan | undefined> {
    if (!(await this.load(tablesOf(join)))) return undefined;
    return planJoin(this.deployment.config.names, join, ({ table }) => this.tables.get(table)!);
  }

  async definition(index: IndexConfig): Promise<Definition | undefined> {
    const { from } = index;
    if (!(await this.load(tablesOf(from)))) return undefined;
    const schema =
      from.kind === 'join'
        ? (await this.plan(from))!.output
        : from.kind === 'table'
          ? this.tables.get(from)!.schema
          : from.schema;
    return defineIndex(index, schema.type);
  }

  private async load(tables: readonly TableConfig[]): Promise<boolean> {
    for (const table of tables) {
      if (this.tables.has(table)) continue;
      const cut = await tableCut(this.deployment, table);
      this.tables.set(
        table,
        cut && { schema: await requireSchema(this.deployment.registry, cut.schemaId, table.topic), key: cut.key },
      );
    }
    return tables.every((table) => this.tables.get(table));
  }
}

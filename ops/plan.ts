// What a config comes to, for `evert plan`. It needs no server, and says more of what it can reach.
import { EvertError, exitCodeOf, explain } from '../base/errors.ts';
import type { Logger } from '../base/logger.ts';
import { type AggregateConfig, type Config, type JoinConfig, kindOf } from '../config/config.ts';
import { partitionsOf } from '../config/joins.ts';
import { describeAll } from '../connectors/catalog/readiness.ts';
import { Database } from '../connectors/protocol/database.ts';
import { type Hop, route, type Stop } from '../joins/route.ts';
import { Deployment } from '../pipeline/deployment.ts';
import { connectorFilling } from '../pipeline/parts.ts';
import { Shapes } from '../pipeline/shapes.ts';
import { groupHop } from '../runtime/operators/operator-plan.ts';
import { JoinVersions } from '../runtime/versions.ts';
import type { Json } from '../schema/to-json.ts';
import { fieldsIn, type SelectItem } from '../sql/tree.ts';
import { loadSteps } from '../steps/load-steps.ts';
import { findTable } from '../store/table-source.ts';
import { listResources, type Resources } from './resources.ts';

export interface LookupOutline {
  readonly name: string;
  readonly table: string;
  readonly on: readonly string[];
  readonly required: boolean;
  /** Whether every worker holds the table whole. */
  readonly global: boolean;
  /** The columns that it matches, if not the table's key. */
  readonly by: readonly string[] | null;
  readonly many: boolean;
  /** The topic that leads to it, where the records are not partitioned by its key already. */
  readonly repartition: string | null;
}

export interface JoinOutline {
  readonly name: string;
  readonly version: number;
  /** The stream or the table that it reads. */
  readonly stream: string;
  readonly topic: string;
  readonly tasks: number;
  readonly repartitions: number;
  /** In the order in which they are made. */
  readonly lookups: readonly LookupOutline[];
  /** The Avro schema. Null while the columns of a table are not known. */
  readonly output: Json;
}

export interface OperatorOutline extends Omit<JoinOutline, 'lookups' | 'repartitions'> {
  readonly kind: 'aggregate' | 'steps';
  /** The fields that its state goes by. */
  readonly by: readonly string[];
  /** The topic that leads to the state, where the events are not partitioned by those already. */
  readonly repartition: string | null;
  readonly window: AggregateConfig['window'] | null;
  readonly steps: readonly { readonly name: string; readonly kind: string }[];
  readonly tables: readonly string[];
}

export interface DeploymentPlan {
  readonly topics: readonly {
    name: string;
    kind: string;
    topic: string;
    partitions: number | null;
    connector: string | null;
  }[];
  readonly joins: readonly JoinOutline[];
  readonly aggregates: readonly OperatorOutline[];
  readonly steps: readonly OperatorOutline[];
  readonly archives: readonly { name: string; from: string }[];
  readonly indexes: readonly { name: string; from: string }[];
}

type Routed = readonly (Stop & { readonly hop?: Hop })[];

function routeByConfig({ names }: Config, join: JoinConfig): Routed {
  const stops = join.lookups.map((lookup): Stop => {
    const { table, global } = lookup;
    const on = lookup.on.map(({ path }) =>
      (path.length > 1 && path[0] === join.inputAlias ? path.slice(1) : path).join('.'),
    );
    const partitions = partitionsOf(table.connector === undefined && !table.join ? join.input : table);
    return {
      lookup,
      on,
      kinds: '',
      partitions: global || lookup.by || (table.connector === undefined && table.external) ? undefined : partitions,
    };
  });
  return join.asTable ? stops : route(names, join, stops);
}

function outlineJoin(join: JoinConfig, steps: Routed, output: Json): JoinOutline {
  const lookups = steps.map(({ lookup: { name, table, required, global, by, many }, on, partitions, hop }) => {
    return {
      name,
      table: table.name,
      on,
      required,
      global: join.asTable ? global : partitions === undefined,
      by: by ?? null,
      many: many !== undefined,
      repartition: hop?.isRepartition ? hop.topic : null,
    };
  });
  const tasks = Math.max(partitionsOf(join.input), ...steps.map(({ partitions = 1 }) => partitions));
  const repartitions = lookups.filter(({ repartition }) => repartition).length;
  return {
    name: join.name,
    version: join.version,
    stream: join.input.name,
    topic: join.topic,
    tasks,
    repartitions,
    lookups,
    output,
  };
}

async function outlineOperator(join: JoinConfig, hop: Hop | undefined, output: Json): Promise<OperatorOutline> {
  const { name, version, input, topic, lookups } = join;
  const operator = join.operator!;
  const nameOf = (item: string | SelectItem): string =>
    typeof item === 'string' ? item : 'star' in item ? '*' : (item.name ?? fieldsIn(item.expression).flat().join('.'));
  const steps = operator.kind === 'steps' ? await loadSteps(join, operator) : [];
  return {
    name,
    kind: operator.kind,
    version,
    stream: input.name,
    topic,
    tasks: Math.max(partitionsOf(input), hop?.partitions ?? 1),
    by: operator.by?.map(nameOf) ?? [],
    repartition: hop?.isRepartition ? hop.topic : null,
    window: (operator.kind === 'aggregate' && operator.window) || null,
    steps: steps.map((step) => ({ name: step.name, kind: step.kind })),
    tables: lookups.map(({ table }) => table.name),
    output,
  };
}

export async function planDeployment(
  config: Config,
  logger: Logger,
): Promise<DeploymentPlan & { resources: Resources }> {
  const goWithout = (error: unknown): undefined => {
    if (!(error instanceof EvertError) || exitCodeOf(error) === 2) throw error;
    logger('plan', `${explain(error)} Going on without it.`);
  };
  const deployment = await Deployment.open(config, { logger, leaveNoTrace: true }).catch(goWithout);
  try {
    const shapes = new Shapes(
      config.names,
      async (table) => deployment && findTable(deployment.context, deployment.registry, table).catch(goWithout),
      async (join) => deployment && new JoinVersions(deployment.context).find(join).catch(goWithout),
    );
    for (const connector of config.connectors.usable()) {
      const sources = await Database.use(connector.url, {}, (database) => describeAll(database, connector)).catch(
        goWithout,
      );
      for (const table of sources?.tables ?? []) shapes.describe(table);
    }
    const [topics, joins, operators] = [
      [] as DeploymentPlan['topics'][number][],
      [] as JoinOutline[],
      [] as OperatorOutline[],
    ];
    const hops = new Map<JoinConfig, Hop[]>();
    for (const source of config.sources.all()) {
      const { name, topic } = source;
      const partitions =
        'partitions' in source ? source.partitions : ((await shapes.table(source))?.partitions ?? null);
      topics.push({
        name,
        kind: kindOf(source),
        topic,
        partitions,
        connector: connectorFilling(config, source) ?? null,
      });
      if (source.kind !== 'join') continue;
      const plan = await shapes.plan(source);
      const output: Json = plan ? JSON.parse(plan.output.text) : null;
      const steps = source.operator
        ? [{ hop: groupHop(config.names, source) }]
        : (plan?.steps ?? routeByConfig(config, source));
      if (source.operator) operators.push(await outlineOperator(source, steps[0]!.hop, output));
      else joins.push(outlineJoin(source, steps as Routed, output));
      hops.set(
        source,
        steps.flatMap(({ hop }) => hop ?? []),
      );
    }
    const readers = (parts: readonly { name: string; from: { name: string } }[]): DeploymentPlan['indexes'] =>
      parts.map(({ name, from }) => ({ name, from: from.name }));
    const [archives, indexes] = [readers(config.archives.all()), readers(config.indexes.all())];
    const [aggregates = [], steps = []] = ['aggregate', 'steps'].map((wanted) =>
      operators.filter(({ kind }) => kind === wanted),
    );
    return {
      topics,
      joins,
      aggregates,
      steps,
      archives,
      indexes,
      resources: await listResources(config, hops, shapes),
    };
  } finally {
    deployment?.close();
  }
}

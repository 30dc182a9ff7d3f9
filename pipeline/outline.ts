// What a config comes to, for `evert plan`. It needs no server, and says more of what it can reach.
import { EvertError, exitCodeOf, explain } from '../base/errors.ts';
import type { Logger } from '../base/logger.ts';
import type { Config, JoinConfig } from '../config/config.ts';
import { partitionsOf } from '../config/joins.ts';
import { Database } from '../connectors/postgres/database.ts';
import { describeAll } from '../connectors/postgres/readiness.ts';
import { type Hop, route, type Stop } from '../joins/route.ts';
import { JoinVersions } from '../joins/versions.ts';
import type { Json } from '../schema/to-json.ts';
import { findTable } from '../store/table-source.ts';
import { Deployment } from './deployment.ts';
import { connectorFilling } from './parts.ts';
import { listResources, type Resources } from './resources.ts';
import { Shapes } from './shapes.ts';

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

export interface Outline {
  readonly topics: readonly {
    name: string;
    kind: string;
    topic: string;
    partitions: number | null;
    connector: string | null;
  }[];
  readonly joins: readonly JoinOutline[];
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

export async function outline(config: Config, logger: Logger): Promise<Outline & { resources: Resources }> {
  const goWithout = (error: unknown): undefined => {
    if (!(error instanceof EvertError) || exitCodeOf(error) === 2) throw error;
    logger('plan', `${explain(error)} Going on without it.`);
  };
  const deployment = await Deployment.open(config, { logger, leaveNoTrace: true }).catch(goWithout);
  try {
    const shapes = new Shapes(
      config.names,
      async (table) => deployment && findTable(deployment.site, deployment.registry, table).catch(goWithout),
      async (join) => deployment && new JoinVersions(deployment.site).find(join).catch(goWithout),
    );
    for (const connector of config.connectors.usable()) {
      const sources = await Database.use(connector.url, {}, (database) => describeAll(database, connector)).catch(
        goWithout,
      );
      for (const table of sources?.tables ?? []) shapes.describe(table);
    }
    const [topics, joins, hops] = [
      [] as Outline['topics'][number][],
      [] as JoinOutline[],
      new Map<JoinConfig, Hop[]>(),
    ];
    for (const source of config.sources.all()) {
      const { name, kind, topic } = source;
      const partitions =
        'partitions' in source ? source.partitions : ((await shapes.table(source))?.partitions ?? null);
      topics.push({ name, kind, topic, partitions, connector: connectorFilling(config, source) ?? null });
      if (source.kind !== 'join') continue;
      const plan = await shapes.plan(source);
      const steps = plan?.steps ?? routeByConfig(config, source);
      joins.push(outlineJoin(source, steps, plan ? JSON.parse(plan.output.text) : null));
      hops.set(
        source,
        steps.flatMap(({ hop }) => hop ?? []),
      );
    }
    const indexes = config.indexes.all().map(({ name, from }) => ({ name, from: from.name }));
    return { topics, joins, indexes, resources: await listResources(config, hops, shapes) };
  } finally {
    deployment?.close();
  }
}

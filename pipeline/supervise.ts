import { withArchives } from '../archive/archived-log.ts';
import { runArchive } from '../archive/run-archive.ts';
import { explain } from '../base/errors.ts';
import { keepTrying } from '../base/retry.ts';
import { pollUntil } from '../base/time.ts';
import type { ConnectorConfig, IndexConfig, PartConfig, SourceConfig } from '../config/config.ts';
import { loadConfig } from '../config/load.ts';
import type { Lease } from '../coordination/lease.ts';
import type { Definition } from '../indexers/generations/definition.ts';
import { runIndex } from '../indexers/generations/run-index.ts';
import { recentQueriesOf } from '../query/replay.ts';
import { findTable, writerOf } from '../store/table-source.ts';
import type { Deployment } from './deployment.ts';
import { tablesOf } from './parts.ts';
import { Shapes } from './shapes.ts';

const SOURCE_POLL_MS = 250;

/** Runs a part until `stop` aborts, and starts it again after failures that can pass. */
export function supervise(deployment: Deployment, part: PartConfig, stop: AbortSignal): Promise<void> {
  const onRetry = (error: unknown): void => deployment.context.logger(part.name, `${explain(error)} Trying again.`);
  return keepTrying(() => runPart(deployment, part, stop), stop, onRetry);
}

/** The larger jobs are loaded only when they run, so that other commands start sooner. */
async function runPart(deployment: Deployment, part: PartConfig, stop: AbortSignal): Promise<void> {
  const { context, registry, backends, config } = deployment;
  if (part.kind === 'connector') {
    const { runConnector } = await import('../connectors/run-connector.ts');
    return runConnector(context, registry, part, (topics) => widen(deployment, part, topics), stop);
  }
  if (part.kind === 'index') {
    const dependencies = {
      context: withArchives(context, config),
      registry,
      backends,
      recentQueries: recentQueriesOf(deployment),
    };
    return runIndex(dependencies, part.name, (lease) => awaitSource(deployment, part, lease), stop);
  }
  if (part.kind === 'archive') {
    const awaitTopic = (lease: Lease<unknown>): Promise<true> =>
      pollUntil(() => hasTopic(deployment, part.from, lease), lease.signal, SOURCE_POLL_MS);
    return runArchive(context, registry, part, awaitTopic, stop);
  }
  if (part.input.kind === 'stream') await deployment.ensureStream(part.input);
  return (await import('../runtime/run-stage.ts')).runStage(context, registry, part, stop);
}

/** Takes nothing else from the file: an edit that has not been deployed must not take effect at a reconnection. */
function widen(
  { config, context }: Deployment,
  connector: ConnectorConfig,
  topics: readonly string[],
): ConnectorConfig {
  const { name, tables } = connector;
  const lacking = topics.filter((topic) => !tables.some((table) => table.topic === topic));
  if (lacking.length === 0) return connector;
  try {
    const added = loadConfig(config.origin.path, config.origin.env)
      .connectors.get(name)
      .tables.filter((table) => lacking.includes(table.topic) && !config.sources.has(table.name));
    return { ...connector, tables: [...tables, ...added] };
  } catch (error) {
    context.logger(name, `cannot look for new tables: ${explain(error)}`);
    return connector;
  }
}

/** Until it has, the claim names the part that is to create it. */
async function hasTopic(
  deployment: Deployment,
  source: SourceConfig,
  lease: Lease<unknown>,
): Promise<true | undefined> {
  if (source.kind === 'stream') await deployment.ensureStream(source);
  const exists = await deployment.log.ranges(source.topic);
  if (exists) lease.waitsFor = undefined;
  else if (source.kind === 'changes') lease.waitsFor = { kind: 'connector', name: source.table.connector };
  else lease.waitsFor = source.kind === 'join' ? source : undefined;
  return exists && true;
}

/** A first generation is live from the start, so it must not be built from half of a snapshot. */
function awaitSource(deployment: Deployment, index: IndexConfig, lease: Lease<unknown>): Promise<Definition> {
  const { from } = index;
  const ask = async (): Promise<Definition | undefined> => {
    const { context, registry } = deployment;
    for (const table of tablesOf(from)) {
      const found = await findTable(context, registry, table);
      if (found?.foreign || found?.cut?.isLoaded) continue;
      lease.waitsFor = await writerOf(context, table);
      return undefined;
    }
    return (await hasTopic(deployment, from, lease)) && Shapes.inLog(deployment).definition(index);
  };
  return pollUntil(ask, lease.signal, SOURCE_POLL_MS);
}

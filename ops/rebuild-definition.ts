import { ArchivedLog } from '../archive/archived-log.ts';
import type { IndexConfig } from '../config/config.ts';
import { tableOf } from '../config/graph.ts';
import type { Definition } from '../indexers/feed/definition.ts';
import { refuse } from '../indexers/generations/decisions.ts';
import { startOffsets } from '../log/offsets.ts';
import type { Deployment } from '../pipeline/deployment.ts';
import { shapesInLog } from '../pipeline/kinds.ts';
import { findTable } from '../store/table-source.ts';

/** Gives the definition for a new generation, and refuses if the log or the back end is not ready to build it. */
export async function definitionForRebuild(
  deployment: Deployment,
  index: IndexConfig,
  force: boolean,
): Promise<Definition> {
  const { log, backends, config, context, registry } = deployment;
  const { from } = index;
  const definition = await shapesInLog(deployment).definition(index);
  const table = tableOf(from);
  const isLoading = table && !(await findTable(context, registry, table))?.cut?.isLoaded;
  if (!definition || isLoading || !(await log.ranges(from.topic)))
    refuse(
      `${from.name} is not whole in the log yet`,
      'Run `evert run` first, until `evert status` shows no copy under way.',
    );
  if (!force && (await startOffsets(new ArchivedLog(context, config), from.topic)).some((start) => start > 0))
    refuse(
      `the first records of ${from.topic} have been deleted, so a rebuild would lack them`,
      'Give --force to build from those that are left.',
    );
  const { fields, settings } = definition;
  await (await backends.get(definition.backend)).check?.({
    namespace: config.names.namespace,
    index: index.name,
    fields,
    settings,
  });
  return definition;
}

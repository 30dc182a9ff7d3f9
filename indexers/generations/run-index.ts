import { randomUUID } from 'node:crypto';
import { TaskGroup } from '../../base/tasks.ts';
import type { IndexCut } from '../../coordination/cuts.ts';
import { Lease } from '../../coordination/lease.ts';
import { missingTopic } from '../../log/offsets.ts';
import type { IndexDependencies } from '../backends/backends.ts';
import type { Definition } from '../feed/definition.ts';
import { Generations } from './generations.ts';
import { Owner } from './owner.ts';
import type { OwnerDependencies } from './verify.ts';

/** Gives the definition of the first generation, once the source is there to build it from. */
export type Define = (lease: Lease<IndexCut>) => Promise<Definition>;

/** Gives the identity of the definition's topic, which changes when the topic is re-created or gains partitions. */
export async function topicIdentityOf({ context }: IndexDependencies, { topic }: Definition): Promise<string> {
  const source = await context.log.identity(topic);
  if (source === undefined) throw missingTopic(topic);
  return source;
}

/** Takes the index's lease, creates the first generation if there is none, and runs the index until `stop` aborts. */
export function runIndex(
  dependencies: OwnerDependencies,
  index: string,
  define: Define,
  stop: AbortSignal,
): Promise<void> {
  const { context } = dependencies;
  return Lease.hold<IndexCut>(context, { kind: 'index', name: index }, stop, async (lease) => {
    const generations = new Generations(context, index);
    if (!(await generations.read()).live) {
      const definition = await define(lease);
      const source = await topicIdentityOf(dependencies, definition);
      await generations.record(({ live }) =>
        live ? undefined : { action: 'create', id: randomUUID(), definition, source },
      );
    }
    await TaskGroup.run(lease.signal, (tasks) => new Owner(dependencies, index, lease, generations, tasks).run());
  });
}

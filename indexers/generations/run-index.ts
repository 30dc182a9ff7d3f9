import { randomUUID } from 'node:crypto';
import { TaskGroup } from '../../base/tasks.ts';
import type { IndexCut } from '../../coordination/cuts.ts';
import { Claim } from '../../coordination/lease.ts';
import { missingTopic } from '../../log/offsets.ts';
import type { Grounds } from '../backends/backends.ts';
import type { Definition } from './definition.ts';
import { Generations } from './generations.ts';
import { Owner } from './owner.ts';

/** Gives the definition of the first generation, once the source is there to build it from. */
export type Define = (claim: Claim<IndexCut>) => Promise<Definition>;

export async function sourceOf({ site }: Grounds, { topic }: Definition): Promise<string> {
  const source = await site.log.identity(topic);
  if (source === undefined) throw missingTopic(topic);
  return source;
}

export function runIndex(grounds: Grounds, index: string, define: Define, stop: AbortSignal): Promise<void> {
  const { site } = grounds;
  return Claim.hold<IndexCut>(site, { kind: 'index', name: index }, stop, async (claim) => {
    const generations = new Generations(site, index);
    if (!(await generations.read()).live) {
      const definition = await define(claim);
      const source = await sourceOf(grounds, definition);
      await generations.record(({ live }) =>
        live ? undefined : { action: 'create', id: randomUUID(), definition, source },
      );
    }
    await TaskGroup.run(claim.signal, (tasks) => new Owner(grounds, index, claim, generations, tasks).run());
  });
}

import { expect } from 'vitest';
import { loadConfig } from '../../config/load.ts';
import { listDeadLetters, partWithDeadLetters } from '../../ops/dead-letters.ts';
import { countDeadLetters } from '../../pipeline/dead-letters/counter.ts';
import { Deployment } from '../../pipeline/deployment.ts';

export async function withDeployment(project, work) {
  const deployment = await Deployment.open(loadConfig(project.configFile, project.env), { logger: () => undefined });
  return work(deployment).finally(() => deployment.close());
}

/** Lists a part's dead letters, and checks that the count of the waiting ones agrees. */
export const letters = (project, name, options) =>
  withDeployment(project, async (deployment) => {
    const part = partWithDeadLetters(deployment.config, name);
    const found = [];
    for await (const some of listDeadLetters(deployment, part, new AbortController().signal, options))
      found.push(...some);
    expect((await countDeadLetters(deployment, part)).count).toBe(
      found.filter(({ state }) => state === 'waiting').length,
    );
    return found;
  });

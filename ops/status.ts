import type { Deployment } from '../pipeline/deployment.ts';
import { partKindOf } from '../pipeline/kinds.ts';
import type { PartStatus } from '../pipeline/part-status.ts';
import { listParts } from '../pipeline/parts.ts';

export async function status(deployment: Deployment): Promise<{ parts: PartStatus[] }> {
  const parts: PartStatus[] = [];
  for (const part of listParts(deployment.config)) parts.push(await partKindOf(part).status(part, deployment));
  return { parts };
}

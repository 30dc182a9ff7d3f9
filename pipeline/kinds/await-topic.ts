import type { SourceConfig } from '../../config/config.ts';
import { stageWriting } from '../../config/graph.ts';
import type { Lease } from '../../coordination/lease.ts';
import type { Deployment } from '../deployment.ts';
export const SOURCE_POLL_MS = 250;

/** Whether the source's topic exists. Until it does, the lease names the part that is to create it. */
export async function hasTopic(deployment: Deployment, source: SourceConfig, lease: Lease<unknown>): Promise<boolean> {
  if (source.kind === 'stream') await deployment.ensureStream(source);
  const exists = (await deployment.log.ranges(source.topic)) !== undefined;
  if (exists) lease.waitsFor = undefined;
  else if (source.kind === 'changes') lease.waitsFor = { kind: 'connector', name: source.table.connector };
  else lease.waitsFor = stageWriting(source)?.part;
  return exists;
}

import type { Deployment } from '../../pipeline/deployment.ts';
import { isUsable, listParts } from '../../pipeline/parts.ts';
import { withOwner } from '../../pipeline/with-owner.ts';
import { Audit } from './audit.ts';
import type { AuditOptions, WithOwner } from './checker.ts';
import type { AuditReport } from './report.ts';
import { topicSubject } from './topics.ts';

/** Audits every part of the config. A connector that no process runs is run for as long as it is needed. */
export async function audit(deployment: Deployment, options: AuditOptions): Promise<AuditReport> {
  const { connectors, sources } = deployment.config;
  const { signal = new AbortController().signal } = options;
  const owning: WithOwner = (part, work) => withOwner(deployment, part, signal, work);
  const run = new Audit(deployment, options, owning, signal);
  const usable = connectors.usable();
  for (const source of sources.usable()) {
    if (source.kind !== 'table' || source.origin !== 'captured' || !run.isWanted(source.topic)) continue;
    if (!usable.some(({ name }) => name === source.connector))
      run.findings.skip(topicSubject(source), 'a variable of its connector is not set');
  }
  return run.run(listParts(deployment.config).filter(isUsable));
}

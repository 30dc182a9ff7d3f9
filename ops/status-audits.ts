import { formatCount } from '../base/format.ts';
import type { Problem } from '../base/problem.ts';
import type { PartConfig } from '../config/config.ts';
import type { PartStatus } from '../pipeline/part-status.ts';
import type { AuditResult } from './audit/results.ts';

/** The output that a result is about, if it is this part's and still serves. */
function outputOf(
  part: PartConfig,
  { generations = [] }: PartStatus,
  { layer, name }: AuditResult,
): string | undefined {
  if (part.kind === 'connector')
    return layer === 'topic' ? part.tables.find((table) => table.name === name)?.name : undefined;
  if (part.kind === 'archive' || layer === 'topic' || (layer === 'index') !== (part.kind === 'index')) return undefined;
  const isOwn =
    part.kind === 'index'
      ? generations.some(({ generation, percent }) => percent > 0 && name === `${part.name}.${generation}`)
      : name.split('.')[0] === part.name;
  return isOwn ? part.name : undefined;
}

/** A failed audit stays a problem until a later one passes. */
export function auditProblems(part: PartConfig, status: PartStatus, results: readonly AuditResult[]): Problem[] {
  return results.flatMap((result) => {
    const { layer, status: outcome, differing, advice, at } = result;
    const name = outcome === 'equal' || outcome === 'repaired' ? undefined : outputOf(part, status, result);
    if (name === undefined) return [];
    const finding = differing > 0 ? `${formatCount(differing)} keys that differ` : 'a fault';
    const message = `the audit at ${at} found ${finding} in ${layer} ${result.name}`;
    const fix = advice ? `The audit says: ${advice}. Then run \`evert audit\`.` : 'Run `evert audit --repair`.';
    return { name, code: 'AUDIT_FAILED', message, fix };
  });
}

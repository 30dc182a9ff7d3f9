// Gathers the checks of one audit, and says how far it has come.

import { formatCount } from '../../base/format.ts';
import type { Logger } from '../../base/logger.ts';
import type { Cause } from '../../base/problem.ts';
import type { Comparison } from '../../store/compare.ts';
import type { AuditCheck } from './report.ts';

export type Subject = Pick<AuditCheck, 'layer' | 'name' | 'against'>;

export const NOTHING_COMPARED: Comparison = { rows: 0, differing: 0, differences: [] };

export class Findings {
  readonly checks: AuditCheck[] = [];
  /** What the audit is busy with. */
  doing = 'starting';

  add(check: AuditCheck): void {
    this.checks.push(check);
  }

  skip(subject: Subject, note: string): void {
    this.add({ ...subject, ...NOTHING_COMPARED, status: 'skipped', note });
  }

  /** An output with a fault is not compared, since it would agree with a topic that has the same fault. */
  fail(subject: Subject, { code, message, fix }: Cause): void {
    const problem = { code, message, fix };
    this.add({ ...subject, ...NOTHING_COMPARED, status: 'different', note: `${message}. ${fix}`, problem });
  }

  logProgress(logger: Logger): void {
    const { checks, doing } = this;
    const rows = checks.reduce((sum, check) => sum + check.rows, 0);
    const failed = checks.filter(({ status }) => status === 'different').length;
    logger(
      'audit',
      `${doing} (${formatCount(checks.length)} checks done, ${formatCount(failed)} failed, ${formatCount(rows)} rows)`,
    );
  }
}

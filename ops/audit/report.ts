import type { Comparison } from '../../store/compare.ts';
export interface AuditCheck extends Comparison {
  readonly layer: 'topic' | 'table' | 'join' | 'index';
  /** A table's or a join's name, `JOIN.LOOKUP`, or `INDEX.GENERATION`. */
  readonly name: string;
  readonly against: string;
  readonly status: 'equal' | 'different' | 'repaired' | 'skipped';
  readonly note?: string;
}

export interface AuditReport {
  readonly ok: boolean;
  readonly checks: readonly AuditCheck[];
}

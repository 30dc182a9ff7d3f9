// Groups dead letters by cause. A cause goes into problems, so unlike a reason it never quotes a record.

import type { PartConfig } from '../../config/config.ts';

export interface WaitingDeadLetters {
  readonly count: number;
  /** The most frequent comes first. Beyond 100 causes, the counts add up to less than `count`. */
  readonly causes: readonly { readonly cause: string; readonly count: number }[];
  /** All that were counted lie below this offset. Given to a retry or a discard, it spares those that came later. */
  readonly before: number;
}

export const NONE_WAITING: WaitingDeadLetters = { count: 0, causes: [], before: 0 };
const CAUSES_MAX = 100;

export function causeOfReason({ kind }: PartConfig, reason: string): string {
  // What follows the colon is a step's own message or output, unless Evert could not compute something.
  const isQuoting = kind === 'steps' && !reason.startsWith('it cannot be computed');
  const [cause = ''] = isQuoting ? reason.split(': ', 1) : [reason];
  // Bytes that are not Avro give a new schema id each.
  return cause.replace(/has no schema -?\d+$/, 'lacks its schema');
}

export class CauseCounts {
  private total = 0;
  private readonly counts = new Map<string, number>();

  add(cause: string, step: number): void {
    const { counts } = this;
    this.total += step;
    const count = (counts.get(cause) ?? 0) + step;
    if (count <= 0) counts.delete(cause);
    else if (counts.has(cause) || counts.size < CAUSES_MAX) counts.set(cause, count);
  }

  summary(before: number): WaitingDeadLetters {
    const causes = [...this.counts].map(([cause, count]) => ({ cause, count }));
    return { count: this.total, causes: causes.sort((a, b) => b.count - a.count), before };
  }
}

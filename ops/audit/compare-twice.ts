import { formatCount } from '../../base/format.ts';
import type { ReadableLog } from '../../log/log.ts';
import { type Comparison, compare, type Difference, LISTED_MAX, type RowSet } from '../../store/compare.ts';

/** The note says which of the row sets could not be read. */
export type Confirmed = Comparison & { readonly note?: string };

/**
 * Compares row sets with their topic, and adds up the results. A key counts as different only if a second comparison
 * agrees, which for Postgres comes after a later cut. Where no row set can be read, it gives the reason as a text.
 */
export async function compareTwice(
  log: ReadableLog,
  rowSets: readonly RowSet[],
  signal: AbortSignal,
): Promise<Confirmed | string> {
  const differences: Difference[] = [];
  const whyUnread: string[] = [];
  let rows = 0;
  let differing = 0;
  for (const rowSet of rowSets) {
    const first = await compare(log, rowSet, undefined, signal);
    if (typeof first === 'string') {
      whyUnread.push(first);
      continue;
    }
    const suspects = first.differences.map(({ key }) => key);
    const second = suspects.length > 0 ? await compare(log, rowSet, suspects, signal) : first;
    if (typeof second === 'string') {
      whyUnread.push(second);
      continue;
    }
    rows += first.rows;
    // Keys beyond the limit of the list are not known by name, so they count after one comparison.
    const unlisted = first.differing - suspects.length;
    differing += second.differing + unlisted;
    differences.push(...second.differences.slice(0, LISTED_MAX - differences.length));
  }
  if (whyUnread.length === rowSets.length) return whyUnread[0]!;
  const note =
    whyUnread.length > 0
      ? `${formatCount(whyUnread.length)} of its ${rowSets.length} stores were not read: ${whyUnread[0]}`
      : undefined;
  return { rows, differing, differences, note };
}

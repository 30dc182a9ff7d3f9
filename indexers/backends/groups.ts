// Applies HAVING, ORDER BY and LIMIT to a query's groups, in the same way for every back end.
import { compareNatively } from '../../sql/compare.ts';
import { compareText } from '../../sql/text.ts';
import type { FilterValue } from './backend.ts';
import { RESULT_SIZE_MAX, sizeOf, tooLarge } from './result-size.ts';
import type { Condition, Group, Grouping } from './selection.ts';

/** At least this many groups are gathered between two sorts, so that a small LIMIT does not cause many of them. */
const SPARE_GROUPS = 1000;
const SUM_DIGITS = 15;

export function compareValues(a: FilterValue, b: FilterValue): number {
  return typeof a === 'string' && typeof b === 'string' ? compareText(a, b) : compareNatively(a, b);
}

/** The last digits of a sum of fractions depend on the order of the adding, so they are left off. */
export function sumOrAverage(name: 'sum' | 'avg', sum: bigint | number, count: number): FilterValue | null {
  if (count === 0) return null;
  if (name === 'sum' && typeof sum === 'bigint') return sum;
  const value = Number((Number(sum) / (name === 'avg' ? count : 1)).toPrecision(SUM_DIGITS));
  return Number.isFinite(value) ? value : null;
}

function holds(condition: Condition, group: Group): boolean {
  if (condition.kind === 'all') return condition.parts.every((part) => holds(part, group));
  if ('parts' in condition) return condition.parts.some((part) => holds(part, group));
  if (condition.kind === 'not') return !holds(condition.part, group);
  const value = group[condition.field!] ?? null;
  if (value === null) return false;
  if (condition.kind === 'in') return condition.values.some((other) => compareValues(value, other) === 0);
  if (condition.kind !== 'range') return true;
  return Object.entries(condition.bounds).every(([bound, other]) => {
    const order = compareValues(value, other);
    if (order === 0) return bound === 'gte' || bound === 'lte';
    return order > 0 ? bound === 'gt' || bound === 'gte' : bound === 'lt' || bound === 'lte';
  });
}

/** It holds only about twice as many groups in memory as OFFSET and LIMIT need. The groups' keys break ties. */
export function chooseGroups({ keys, having, order, limit, offset }: Grouping, groups: Iterable<Group>): Group[] {
  const orders = [...order, ...keys.map((_, field) => ({ field, isDescending: false, hasNullsFirst: false }))];
  const compare = (one: Group, other: Group): number => {
    for (const { field, isDescending, hasNullsFirst } of orders) {
      const a = one[field] ?? null;
      const b = other[field] ?? null;
      if (a === b) continue;
      if (a === null || b === null) return (a === null) === hasNullsFirst ? -1 : 1;
      const result = compareValues(a, b);
      if (result !== 0) return isDescending ? -result : result;
    }
    return 0;
  };
  const count = offset + limit;
  let kept: Group[] = [];
  let size = 0;
  for (const group of groups) {
    if (!holds(having, group)) continue;
    kept.push(group);
    size += sizeOf(group);
    if (kept.length <= 2 * count + SPARE_GROUPS && size <= 2 * RESULT_SIZE_MAX) continue;
    kept = kept.sort(compare).slice(0, count);
    size = sizeOf(kept);
    if (size > RESULT_SIZE_MAX) throw tooLarge();
  }
  return kept.sort(compare).slice(offset, count);
}

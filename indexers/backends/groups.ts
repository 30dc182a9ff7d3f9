// Applies HAVING, ORDER BY and LIMIT to a query's groups, in the same way for every back end.
import { Decimal } from '../../schema/decimal.ts';
import type { FilterValue, IndexField } from './backend.ts';
import { RESULT_SIZE_MAX, sizeOf, tooLarge } from './result-size.ts';
import { type Condition, type Group, type Grouping, typeOfTerm } from './selection.ts';
import { type Comparer, comparerOf, isWithin } from './typed-values.ts';

/** At least this many groups are gathered between two sorts, so that a small LIMIT does not cause many of them. */
const SPARE_GROUPS = 1000;
const SUM_DIGITS = 15;

/** The last digits of a sum of doubles depend on the order of the adding, so they are left off. */
export function sumOrAverage(name: 'sum' | 'avg', sum: bigint | number | Decimal, count: number): FilterValue | null {
  if (count === 0) return null;
  if (sum instanceof Decimal) return String(name === 'sum' ? sum : sum.over(new Decimal(BigInt(count))));
  if (name === 'sum' && typeof sum === 'bigint') return sum;
  const value = Number((Number(sum) / (name === 'avg' ? count : 1)).toPrecision(SUM_DIGITS));
  return Number.isFinite(value) ? value : null;
}

function holds(condition: Condition, group: Group, comparers: readonly Comparer[]): boolean {
  const isMet = (part: Condition): boolean => holds(part, group, comparers);
  if (condition.kind === 'all') return condition.parts.every(isMet);
  if ('parts' in condition) return condition.parts.some(isMet);
  if (condition.kind === 'not') return !isMet(condition.part);
  const value = group[condition.field!] ?? null;
  if (value === null || condition.kind === 'array') return false;
  const compare = comparers[condition.field!]!;
  if (condition.kind === 'in') return condition.values.some((other) => compare(value, other) === 0);
  return condition.kind !== 'range' || isWithin(value, condition.bounds, compare);
}

/** It holds only about twice as many groups in memory as OFFSET and LIMIT need. The groups' keys break ties. */
export function chooseGroups(
  fields: readonly IndexField[],
  grouping: Grouping,
  groups: Iterable<Group>,
  sizeMax = RESULT_SIZE_MAX,
): Group[] {
  const { keys, measures, having, order, limit, offset } = grouping;
  const comparers = [...keys, ...measures].map((term) => comparerOf(typeOfTerm(fields, term)));
  const orders = [...order, ...keys.map((_, field) => ({ field, isDescending: false, hasNullsFirst: false }))];
  const compare = (one: Group, other: Group): number => {
    for (const { field, isDescending, hasNullsFirst } of orders) {
      const a = one[field] ?? null;
      const b = other[field] ?? null;
      if (a === b) continue;
      if (a === null || b === null) return (a === null) === hasNullsFirst ? -1 : 1;
      const result = comparers[field]!(a, b);
      if (result !== 0) return isDescending ? -result : result;
    }
    return 0;
  };
  const count = offset + limit;
  let kept: Group[] = [];
  let size = 0;
  for (const group of groups) {
    if (!holds(having, group, comparers)) continue;
    kept.push(group);
    size += sizeOf(group);
    if (kept.length <= 2 * count + SPARE_GROUPS && size <= 2 * sizeMax) continue;
    kept = kept.sort(compare).slice(0, count);
    size = sizeOf(kept);
    if (size > sizeMax) throw tooLarge();
  }
  return kept.sort(compare).slice(offset, count);
}

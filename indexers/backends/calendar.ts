// How a back end that knows no calendar counts by date_trunc: it counts by slots of a fixed length, and the slots are
// then added up into buckets.
import { DAY_MS, MINUTE_MS } from '../../base/time.ts';
import { isFixedUnit, UNIT_MS } from '../../sql/time-units.ts';
import { INTERVALS } from './backend.ts';

/** The units that a query can group by. */
export const BUCKET_UNITS = ['second', ...INTERVALS] as const;
export type BucketUnit = (typeof BUCKET_UNITS)[number];

/** The offsets of today's time zones are all multiples of this. */
const OFFSET_STEP_MS = 15 * MINUTE_MS;

/** Gives a length of slot such that no bucket begins in the middle of a slot. */
export function slotMsOf(unit: BucketUnit, timeZone: string): number {
  const slotMsMax = timeZone === 'UTC' ? DAY_MS : OFFSET_STEP_MS;
  return isFixedUnit(unit) ? Math.min(UNIT_MS[unit], slotMsMax) : slotMsMax;
}

import { EvertError } from '../base/errors.ts';
import { rowsPerSecond } from '../config/keys/common.ts';

export function checkRate(rate: number | undefined): number | undefined {
  if (rate === undefined || rowsPerSecond.safeParse(rate).success) return rate;
  throw new EvertError('BAD_USAGE', 'rate is not a whole number from 1 to 100000000', 'Give the number a second.');
}

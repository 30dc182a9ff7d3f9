// The limits of a search that the back ends must know too.
import { EvertError } from '../../base/errors.ts';

/** The most that a query's offset and limit add up to. OpenSearch stores it in each generation's settings. */
export const RESULT_WINDOW_MAX = 110_000;
export const HISTOGRAM_BUCKETS_MAX = 10_000;

export function tooManyBuckets(): EvertError {
  const problem = `the histogram has more than ${HISTOGRAM_BUCKETS_MAX} buckets`;
  return new EvertError('BAD_USAGE', problem, 'Choose a longer interval, or filter by time.');
}

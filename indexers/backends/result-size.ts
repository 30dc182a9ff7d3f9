// A limit on rows says nothing of their size, so a result's size is added up while it is built.
import { EvertError, hasCode } from '../../base/errors.ts';

export const RESULT_SIZE_MAX = 32 * 2 ** 20;
/** A back end builds only one result at a time that is larger than this. The others queue. */
export const SMALL_RESULT_SIZE = 2 * 2 ** 20;
export const LARGE_RESULTS_MAX = 1;
const SCALAR_SIZE = 8;
const DOCUMENTS_PER_PAGE = 2000;
const TOO_LARGE = `the result takes more than ${RESULT_SIZE_MAX / 2 ** 20} MB`;

export function tooLarge(): EvertError {
  return new EvertError('BAD_USAGE', TOO_LARGE, 'Ask for fewer rows or fields.');
}

export function isTooLarge(error: unknown): boolean {
  return hasCode(error, 'BAD_USAGE') && error.message === TOO_LARGE;
}

/** Estimates the length of a value's JSON, without the keys of its objects. */
export function sizeOf(value: unknown): number {
  if (typeof value === 'string') return value.length + 3;
  if (typeof value !== 'object' || value === null) return SCALAR_SIZE;
  let size = 2;
  for (const item of Array.isArray(value) ? value : Object.values(value)) size += sizeOf(item);
  return size;
}

/** Returns a function that passes each value through, and throws once their sizes add up to more than `sizeMax`. */
export function sizeGuard(sizeMax = RESULT_SIZE_MAX): <Value>(value: Value, extraSize?: number) => Value {
  let size = 0;
  return (value, extraSize = 0) => {
    size += sizeOf(value) + extraSize;
    if (size > sizeMax) throw tooLarge();
    return value;
  };
}

/** Reads one page of documents. While the page is too large, it tries again with fewer. */
export async function readPage<Page>(
  read: (count: number) => Promise<Page>,
  count = DOCUMENTS_PER_PAGE,
): Promise<Page> {
  return read(count).catch((error: unknown) => {
    if (count === 1 || !isTooLarge(error)) throw error;
    return readPage(read, Math.ceil(count / 8));
  });
}

// A limit on rows says nothing of their size, so what a query holds is counted as it comes.
import { EvertError, hasCode } from '../../base/errors.ts';

export const RESULT_SIZE_MAX = 32 * 2 ** 20;
const SCALAR_SIZE = 8;
const DOCUMENTS_A_PAGE = 2000;
const TOO_LARGE = `the result takes more than ${RESULT_SIZE_MAX / 2 ** 20} MB`;

export function tooLarge(): EvertError {
  return new EvertError('BAD_USAGE', TOO_LARGE, 'Ask for fewer rows or fields.');
}

/** About the length of its JSON, less the names in its objects. */
export function sizeOf(value: unknown): number {
  if (typeof value === 'string') return value.length + 3;
  if (typeof value !== 'object' || value === null) return SCALAR_SIZE;
  let size = 2;
  for (const item of Array.isArray(value) ? value : Object.values(value)) size += sizeOf(item);
  return size;
}

/** The function that it gives passes values on, and throws once they add up to too much. */
export function sizeGuard(most = RESULT_SIZE_MAX): <Value>(value: Value, more?: number) => Value {
  let size = 0;
  return (value, more = 0) => {
    size += sizeOf(value) + more;
    if (size > most) throw tooLarge();
    return value;
  };
}

/** Asks for ever fewer documents, until they fit. */
export async function readPage<Page>(read: (count: number) => Promise<Page>, count = DOCUMENTS_A_PAGE): Promise<Page> {
  return read(count).catch((error: unknown) => {
    if (count === 1 || !hasCode(error, 'BAD_USAGE') || error.message !== TOO_LARGE) throw error;
    return readPage(read, Math.ceil(count / 8));
  });
}

import { Span } from '../base/bytes.ts';
import { type Headers, HeaderWriter } from '../log/headers.ts';

/** This header numbers the given events, so that their outputs can be put back in order across partitions. */
export const ORDER_HEADER = 'evert.test';

export function orderHeaders(number: number): Headers {
  return new HeaderWriter().add(Span.of(ORDER_HEADER), Span.of(String(number)));
}

import { Span } from '../base/bytes.ts';
import { type Headers, HeaderWriter } from '../log/headers.ts';

export const ORDER_HEADER = 'evert.test';

export function orderHeaders(number: number): Headers {
  return new HeaderWriter().add(Span.of(ORDER_HEADER), Span.of(String(number)));
}

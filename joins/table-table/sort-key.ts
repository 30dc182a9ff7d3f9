// Bytes that sort as ORDER BY does, so that LevelDB keeps a group's rows in their order.

import type { Span } from '../../base/bytes.ts';
import type { Bytes } from '../../schema/keys/byte-string.ts';
import { inverted, orderedBytes } from '../../schema/keys/ordered-bytes.ts';
import type { RecordLayout } from '../../schema/layout.ts';
import { compile } from '../../sql/compile.ts';
import { type SortItem, unsupported } from '../../sql/tree.ts';

/** The function works on the body that the layout last located. */
export function sortKeyWriter(items: readonly SortItem[], layout: RecordLayout): (body: Span) => Bytes {
  const parts = items.map(({ expression, isDescending, hasNullsFirst }) => {
    const { type, evaluate } = compile(expression, layout);
    if (type === 'opaque') throw unsupported('ordering by a record, an array or bytes');
    return (body: Span): Bytes => {
      const value = evaluate(body);
      if (value === null) return hasNullsFirst ? '0' : '2';
      return `1${isDescending ? inverted(orderedBytes(value)) : orderedBytes(value)}`;
    };
  });
  return (body) => parts.map((part) => part(body)).join('');
}

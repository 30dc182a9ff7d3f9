// One item of an aggregate's select: a function's name and its arguments.
import { parseSelectItems } from './parse.ts';
import { badSql, type Expression, unsupported } from './tree.ts';

export interface AggregateCall {
  readonly name: string;
  /** None for `count(*)`. */
  readonly args: readonly Expression[];
}

/** The expressions' parser refuses the forms that only an aggregate has, so the call itself is taken apart here. */
export function parseAggregateCall(text: string): AggregateCall {
  const [, name, inner = ''] = /^\s*(\w+)\s*\((.*)\)\s*$/s.exec(text) ?? [];
  const notOne = badSql(
    'this is not one call of an aggregate function',
    'Write it as count(*) or sum(price * amount).',
  );
  if (/\)\s*filter\s*\(/i.test(text)) throw unsupported('FILTER', 'Write count(CASE WHEN … THEN 1 END).');
  if (/^\s*distinct\b/i.test(inner))
    throw unsupported('DISTINCT in an aggregate', 'Write approx_count_distinct(…), which needs bounded memory.');
  if (name === undefined || !isBalanced(inner)) throw notOne;
  const args = (inner.trim() === '*' ? [] : parseSelectItems(inner)).map((item) => {
    if ('star' in item || item.name !== undefined) throw notOne;
    return item.expression;
  });
  return { name: name.toLowerCase(), args };
}

/** Tells `sum((a) + (b))` from `sum(a) + sum(b)`. */
function isBalanced(text: string): boolean {
  let depth = 0;
  for (const [token] of text.matchAll(/'[^']*'|"[^"]*"|[()]/g)) {
    if (token === '(') depth++;
    else if (token === ')' && --depth < 0) return false;
  }
  return true;
}

// Parses one item of an aggregate's `select`, such as `sum(price * amount)`.
import type { FuncCall } from 'libpg-query';
import { Converter, lastName, resultTargetOf, starPathOf } from './convert.ts';
import { parseTargets } from './parse.ts';
import { respellCall } from './respell.ts';
import { badSql, type Expression, unsupported } from './tree.ts';

export interface AggregateCall {
  readonly name: string;
  /** It is empty for `count(*)`. */
  readonly args: readonly Expression[];
}

export function parseAggregateCall(text: string): AggregateCall {
  const call = onlyCallIn(text);
  if (call?.agg_filter) throw unsupported('FILTER', 'Write count(CASE WHEN … THEN 1 END).');
  if (call?.agg_distinct)
    throw unsupported('DISTINCT in an aggregate', 'Write approx_count_distinct(…), which needs bounded memory.');
  if (call?.agg_order) throw unsupported('ORDER BY');
  if (!call || !isPlainCall(call))
    throw badSql('this is not one call of an aggregate function', 'Write it as count(*) or sum(price * amount).');
  const { funcname, args = [] } = call;
  return { name: lastName(funcname), args: args.map(new Converter().expression) };
}

function onlyCallIn(text: string): FuncCall | undefined {
  const [target, second] = parseTargets(respellCall(text));
  if (!target || second) return undefined;
  const { name: alias, val } = resultTargetOf(target);
  return alias === undefined && val && 'FuncCall' in val ? val.FuncCall : undefined;
}

function isPlainCall({ funcname = [], args = [], over, func_variadic }: FuncCall): boolean {
  return funcname.length === 1 && !over && !func_variadic && !args.some(starPathOf);
}

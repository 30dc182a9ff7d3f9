// Parses a query over an index. Beside what a join's SQL may hold, its tree has these calls: `$` for a parameter,
// `in`, `= any`, `count distinct`, and `count` with no argument for count(*).
import type { A_Expr, FuncCall, Node, SelectStmt } from 'libpg-query';
import { Converter, lastName } from './convert.ts';
import { parseSelect, type Relation, relationOf } from './parse.ts';
import { badSql, call, type Expression, type SelectItem, type SortItem, unsupported } from './tree.ts';

export interface QueryStatement {
  readonly from: Relation;
  readonly select: readonly SelectItem[];
  readonly isDistinct: boolean;
  readonly where?: Expression;
  readonly groupBy: readonly Expression[];
  readonly having?: Expression;
  readonly orderBy: readonly SortItem[];
  readonly limit?: Expression;
  readonly offset?: Expression;
  /** This is N of the highest `$N` in the query, or 0 if it has none. */
  readonly parameters: number;
  /** A query that calls now() can change its result while the index stays the same. */
  readonly readsClock: boolean;
}

const CLAUSES: readonly (keyof SelectStmt)[] = [
  'distinctClause',
  'groupClause',
  'havingClause',
  'sortClause',
  'limitCount',
  'limitOffset',
];

class QueryConverter extends Converter {
  parameters = 0;
  readsClock = false;

  protected override convert(node: Node): Expression {
    if ('ParamRef' in node) return this.parameter(node.ParamRef.number);
    if ('GroupingSet' in node) throw unsupported('ROLLUP, CUBE or GROUPING SETS');
    if ('SQLValueFunction' in node) return this.keyword(node.SQLValueFunction.op!.replace('SVFOP_', ''));
    if ('A_Expr' in node) return this.membershipTest(node.A_Expr) ?? super.convert(node);
    if ('FuncCall' in node) return this.queryFunction(node.FuncCall) ?? super.convert(node);
    return super.convert(node);
  }

  private parameter(number = 0): Expression {
    if (number < 1) throw badSql('there is no parameter $0', 'They start at $1.');
    this.parameters = Math.max(this.parameters, number);
    return call('$', { kind: 'literal', type: 'number', text: String(number) });
  }

  private keyword(name: string): Expression {
    if (name === 'CURRENT_TIMESTAMP') return this.now();
    if (name === 'CURRENT_DATE') return { kind: 'cast', type: 'date', operand: this.now() };
    throw unsupported(name, 'If it is the name of a field, put it in double quotes.');
  }

  private now(): Expression {
    this.readsClock = true;
    return call('now');
  }

  /** Converts IN and `= ANY`, and gives undefined for any other operator. */
  private membershipTest({ kind, name, lexpr, rexpr }: A_Expr): Expression | undefined {
    if (kind === 'AEXPR_OP_ANY' && lastName(name) === '=') return call('= any', ...this.all([lexpr!, rexpr!]));
    if (kind !== 'AEXPR_IN' || !rexpr || !('List' in rexpr)) return undefined;
    const test = call('in', ...this.all([lexpr!, ...rexpr.List.items!]));
    return lastName(name) === '=' ? test : call('not', test);
  }

  /** Converts now(), count(*) and count(DISTINCT …), and gives undefined for a call that a join could hold too. */
  private queryFunction(node: FuncCall): Expression | undefined {
    const name = lastName(node.funcname);
    if (node.over) return undefined;
    if (node.agg_filter) throw unsupported(`${name} with FILTER`, 'Put the condition in WHERE.');
    if (node.agg_order) throw unsupported(`${name} with ORDER BY`);
    if (name === 'now' && !node.args) return this.now();
    if (!node.agg_star && !node.agg_distinct) return undefined;
    if (name !== 'count') throw unsupported(`${name}(${node.agg_star ? '*' : 'DISTINCT …'})`);
    return call(node.agg_distinct ? 'count distinct' : 'count', ...this.all(node.args));
  }
}

export function parseQuery(text: string): QueryStatement {
  const tree = parseSelect(text.replace(/^\ufeff/, ''), CLAUSES);
  const { targetList = [], fromClause: [from, second] = [], distinctClause, groupClause = [], sortClause = [] } = tree;
  if (!from) throw unsupported('a SELECT with no FROM', 'Name an index.');
  if (second || 'JoinExpr' in from)
    throw unsupported('JOIN', 'Declare the join in the config, and make an index of its output.');
  if (!('RangeVar' in from)) throw unsupported('a subquery or a function in FROM', 'Name an index.');
  if (targetList.length === 0) throw badSql('the SELECT has no column', 'Name some, or write *.');
  if (distinctClause?.some((node) => Object.keys(node).length > 0)) throw unsupported('DISTINCT ON', 'Use GROUP BY.');
  if (tree.limitOption === 'LIMIT_OPTION_WITH_TIES') throw unsupported('WITH TIES', 'Use LIMIT.');
  const converter = new QueryConverter();
  const optional = (node: Node | undefined): Expression | undefined => node && converter.expression(node);
  return {
    from: relationOf(from),
    select: targetList.map(converter.selectItem),
    isDistinct: distinctClause !== undefined,
    where: optional(tree.whereClause),
    groupBy: groupClause.map(converter.expression),
    having: optional(tree.havingClause),
    orderBy: sortClause.map(converter.sortItem),
    limit: optional(tree.limitCount),
    offset: optional(tree.limitOffset),
    parameters: converter.parameters,
    readsClock: converter.readsClock,
  };
}

import { expect, test } from 'vitest';
import { explain } from '../../base/errors.ts';
import { compile } from '../../sql/compile.ts';
import { parseExpression, parseStatement } from '../../sql/parse.ts';
import { layout } from './row.ts';

function errorTextOf(work) {
  try {
    work();
  } catch (error) {
    return explain(error);
  }
}

test.each([
  ['borm > 1', 'has no field "borm". Did you mean "born"?'],
  ['t > 1', '> cannot take text and integer. Cast one side'],
  ["i = 'x'", "'x' is not a valid integer"],
  ['i AND b', 'AND needs true or false, and is given integer'],
  ['lowr(t)', 'the function lowr is not supported. Did you mean "lower"?'],
  ['at > now()', 'now() is not supported'],
  ['sum(i)', 'the aggregate sum is not supported'],
  ["t ~ 'a'", 'the operator ~ is not supported'],
  ['i IN (SELECT 1)', 'a subquery is not supported'],
  ["at + interval '1 month'", "'1 month' is not a valid interval"],
  ["date_trunc('fortnight', at)", 'date_trunc of fortnight is not supported'],
  ['user.name', 'needs double quotes'],
  ['b t', 'is not one expression'],
  ['1; DROP TABLE t', 'anything but one SELECT is not supported'],
  [`${'NOT '.repeat(200)}b`, 'nests more than 100 deep'],
])('%s is refused before anything runs', (sql, message) => {
  expect(errorTextOf(() => compile(parseExpression(sql), layout))).toContain(message);
});

test.each([
  ['RIGHT JOIN t ON t.id = s.a', 'RIGHT JOIN'],
  ['FULL JOIN t ON t.id = s.a', 'FULL JOIN'],
  ['CROSS JOIN t', 'CROSS JOIN'],
  ['JOIN t USING (id)', 'USING'],
  ['JOIN t ON t.id > s.a', 'this ON'],
  [', t', 'a FROM of none or of several relations'],
  ['GROUP BY 1', 'GROUP BY'],
  ['ORDER BY 1', 'ORDER BY'],
  ['LIMIT 1', 'LIMIT'],
  ['UNION SELECT 1', 'UNION, INTERSECT or EXCEPT'],
])('a statement with %s is refused by name', (rest, name) => {
  expect(errorTextOf(() => parseStatement(`SELECT * FROM s ${rest}`))).toContain(`${name} is not supported`);
});

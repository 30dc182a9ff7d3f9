import { expect, test } from 'vitest';
import { parseAggregateCall } from '../../sql/aggregate-call.ts';
import { parseSortItem } from '../../sql/parse.ts';

// The trees are compared as JSON, because fingerprints depend on the order of their keys.
const PAY = '{"kind":"field","path":["pay"]}';

test.each([
  ['pay', false, false],
  ['pay ASC NULLS FIRST', false, true],
  ['pay desc', true, true],
  ['(pay) /* highest first */ DESC\nNULLS LAST', true, false],
  ['pay\u00a0desc\u00a0nulls\u00a0last\u00a0', true, false],
  ['pay; desc', true, true],
  ['ALL pay FOR READ ONLY desc', true, true],
  ['pay -- desc', true, true],
])('the sort item %j keeps its tree', (text, isDescending, hasNullsFirst) => {
  expect(JSON.stringify(parseSortItem(text))).toBe(
    `{"expression":${PAY},"isDescending":${isDescending},"hasNullsFirst":${hasNullsFirst}}`,
  );
});

test.each([
  ['pay, title', 'not one expression'],
  ['job.* desc', 'not one expression'],
  ['pay downwards', 'syntax error at or near "downwards"'],
  ['pay USING <', 'ORDER BY with USING is not supported'],
  ['pay LIMIT 1', 'LIMIT is not supported'],
])('the sort item %j is refused', (text, problem) => {
  expect(() => parseSortItem(text)).toThrow(problem);
});

test.each([
  ['COUNT( * )', 'count', ''],
  ['count()', 'count', ''],
  ['sum((pay))', 'sum', PAY],
  ['sum\u00a0(pay)\u00a0', 'sum', PAY],
  ['sum(pay;)', 'sum', PAY],
  ['sum(pay -- in cents)', 'sum', PAY],
  ['top(pay, 3)', 'top', `${PAY},{"kind":"literal","type":"number","text":"3"}`],
  ["last(')')", 'last', '{"kind":"literal","type":"unknown","text":")"}'],
])('the aggregate %j keeps its tree', (text, name, args) => {
  expect(JSON.stringify(parseAggregateCall(text))).toBe(`{"name":"${name}","args":[${args}]}`);
});

test.each([
  ['pay', 'not one call'],
  ['sum(pay) + sum(tip)', 'not one call'],
  ['sum(pay), sum(tip)', 'not one call'],
  ['sum(pay) AS total', 'not one call'],
  ['sum(pay) OVER ()', 'not one call'],
  ['count(job.*)', 'not one call'],
  ['count(*) FILTER (WHERE pay > 0)', 'FILTER is not supported'],
  ['count(DISTINCT pay)', 'DISTINCT in an aggregate is not supported'],
  ['last(pay ORDER BY tip)', 'ORDER BY is not supported'],
])('the aggregate %j is refused', (text, problem) => {
  expect(() => parseAggregateCall(text)).toThrow(problem);
});

import pg from 'pg';
import { expect, onTestFinished, test } from 'vitest';
import { ByteWriter } from '../../base/bytes.ts';
import { jsonReader } from '../../schema/from-json.ts';
import { Incomputable } from '../../schema/incomputable.ts';
import { cast } from '../../sql/casts.ts';
import { compile } from '../../sql/compile.ts';
import { parseExpression } from '../../sql/parse.ts';
import { range, seeded } from '../support/basics.ts';
import { postgresUrl } from '../support/servers.ts';
import { COLUMNS, layout, schema } from './row.ts';

/** These are the forms of an expression of each type. A letter in braces stands for one of that type. */
const FORMS = {
  I: [
    'i',
    'i',
    'big',
    'length({T})',
    '({I} + {I})',
    '({I} - {I})',
    '({I} * {I})',
    '({I} / {I})',
    '({I} % {I})',
    '(- {I})',
    'abs({I})',
    'position({T} in {T})',
    '(born - {A}::date)',
    '{N}::int',
    '{T}::bigint',
    'nullif({I}, 7)',
    'greatest({I}, {I}, 2)',
  ],
  N: [
    '(i * 1.25)',
    '(big + 0.5)',
    '({N} + {I})',
    '({N} * {N})',
    '({N} / {N})',
    '({I} / 3.0)',
    '({N} % 0.7)',
    'round({N}, 1)',
    'round({N})',
    'floor({N})',
    'ceil({N})',
    'extract(dow from {A})',
    'extract(epoch from {A})',
    'extract(epoch from {A} - {A})',
    'coalesce({N}, {I})',
  ],
  D: ['d', 'd', '({D} + {I})', '({D} * {N})', '({D} / {D})', 'round({D})', 'abs({D})', 'least({D}, {I})'],
  T: [
    't',
    't',
    '({T} || {T})',
    "({T} || {I} || 'x')",
    'upper({T})',
    'trim({T})',
    "trim(leading 'a ' from {T})",
    'substring({T} from i % 5 for 2)',
    'left({T}, i % 4)',
    'right({T}, i % 4)',
    "replace({T}, 'a', {T})",
    "split_part({T}, ',', i % 3)",
    'concat({T}, {B}, {N})',
    '{A}::text',
    'CASE WHEN {B} THEN {T} END',
    "CASE {I} WHEN 1 THEN 'one' WHEN 7 THEN {T} ELSE 'other' END",
  ],
  B: [
    'b',
    'b',
    '({B} AND {B})',
    '({B} OR {B})',
    '(NOT {B})',
    '({I} < {N})',
    '({D} >= {I})',
    '({T} <= {T})',
    '({A} > born)',
    '({I} IS DISTINCT FROM {I})',
    '({T} IS NOT NULL)',
    '({B} IS NOT TRUE)',
    '({I} IN (1, 7, {I}))',
    '({I} NOT IN (0, NULL))',
    '({I} BETWEEN -1 AND {I})',
    "({T} LIKE '%a_%')",
    "({T} NOT ILIKE 'A\\%%')",
    "({A} < '2025-01-01')",
    'starts_with({T}, {T})',
  ],
  A: [
    'at',
    'at',
    "({A} + interval '1 day 2 hours')",
    "({A} - interval '1w 30 min -5 ms')",
    "date_trunc('week', {A})",
    "date_trunc('quarter', {A})",
    "date_trunc('hour', {A})",
    'to_timestamp(i / 4.0)',
    '(born + 40)::timestamptz',
  ],
};

function randomSql(random, type, depth) {
  const form = FORMS[type][random(depth === 0 ? 2 : FORMS[type].length)];
  return form.replace(/\{(\w)\}/g, (_, inner) => randomSql(random, inner, depth - 1));
}

function evaluate(sql, row) {
  const body = new ByteWriter();
  schema.encode(jsonReader(schema.type)(row), body);
  layout.locate(body);
  const compiled = compile(parseExpression(sql), layout);
  try {
    return { type: compiled.type, text: cast(compiled, 'text').evaluate(body) };
  } catch (error) {
    if (error instanceof Incomputable) return 'an error';
    throw error;
  }
}

test('generated expressions have the type and the value that Postgres gives them', async () => {
  const client = new pg.Client(await postgresUrl());
  await client.connect();
  onTestFinished(() => client.end());
  const columns = Object.entries(COLUMNS).map(([name, [type]]) => `${name} ${type}`);
  await client.query(`SET TimeZone = 'UTC'`);
  const random = seeded(4);
  const outcomes = { errors: 0, nulls: 0, values: 0 };
  for (const _ of range(3000)) {
    const pick = (values) => (random(7) === 0 ? null : values[random(values.length)]);
    const row = Object.fromEntries(Object.entries(COLUMNS).map(([name, [, values]]) => [name, pick(values)]));
    // The test server has no locale, and so changes the case of ASCII letters only.
    const sql = randomSql(random, 'INDTBA'[random(6)], 1 + random(3));
    if (sql.includes('upper') && row.t?.includes('ñ')) continue;
    const query = `SELECT pg_typeof(${sql})::text AS type, (${sql})::text AS text FROM json_to_record($1) AS r(${columns})`;
    const expected = await client.query(query, [row]).then(
      ({ rows: [{ type, text }] }) => ({ type: type.replace('timestamp with time zone', 'timestamptz'), text }),
      (error) => (error.code.startsWith('22') ? 'an error' : Promise.reject(new Error(`${error.message}: ${sql}`))),
    );
    expect(evaluate(sql, row), `${sql} of ${JSON.stringify(row)}`).toEqual(expected);
    if (expected === 'an error') outcomes.errors++;
    else if (expected.text === null) outcomes.nulls++;
    else outcomes.values++;
  }
  expect(Math.min(...Object.values(outcomes))).toBeGreaterThan(100);
});
